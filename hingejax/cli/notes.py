"""Lines for standard error. This stands apart from `display`, which is slow to import."""

import sys


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
