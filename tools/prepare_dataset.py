#!/usr/bin/env python3
"""Turn a download or an export into a dataset folder. The same as `sldnet prepare`."""

import sys

from sldnet.cli import main

if __name__ == "__main__":
    sys.exit(main(["prepare", *sys.argv[1:]]))
