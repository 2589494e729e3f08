"""`python -m hingejax`, the same as the `hingejax` command."""

import sys

from hingejax.cli import main

if __name__ == "__main__":
    sys.exit(main())
