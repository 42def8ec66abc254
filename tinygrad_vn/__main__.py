"""`python -m tinygrad_vn` is the `tinygrad-vn` command."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
