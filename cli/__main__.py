"""``python -m oddspike.cli``, for where the script is not on the path."""

import sys

from oddspike.cli import main

if __name__ == "__main__":
    sys.exit(main())
