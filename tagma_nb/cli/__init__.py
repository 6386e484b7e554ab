"""The `tagma` command. `%tagma` in a notebook shares its parser and its commands."""

from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    from .terminal import main

    return main(argv)
