"""Private names: inside `class Box`, Python reads `__x` as `_Box__x`."""


def mangled(name: str, in_class: str) -> str:
    """What a name that is written inside a class is stored and looked up under."""
    is_private = name.startswith("__") and not name.endswith("__") and "." not in name
    return f"_{stem}{name}" if is_private and (stem := in_class.lstrip("_")) else name


def private_part(name: str) -> str:
    """The end of a name that the source is sure to have, whether or not the name is a mangled one."""
    at = name.rfind("__", 2) if name.startswith("_") and not name.endswith("__") else -1
    return name[at:] if at > 0 else name
