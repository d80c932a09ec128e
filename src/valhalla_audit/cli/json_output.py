"""A command's result under `--format json`."""

from valhalla_audit.cli.terminal import say


def say_json(result: object) -> None:
    """In ASCII, which any console's encoding leaves whole."""
    import json

    import msgspec

    say(*json.dumps(msgspec.to_builtins(result), indent=2).split("\n"))
