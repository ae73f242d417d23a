#!/usr/bin/env python3
"""Score a model on a dataset. The same as `sldnet test`."""

import sys

from sldnet.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
