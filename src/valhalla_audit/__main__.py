"""`python -m valhalla_audit` is the `valhalla` command."""

from valhalla_audit.cli.app import main

main()
