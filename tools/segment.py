#!/usr/bin/env python3
"""Find the garments in photos. The same as `sldnet segment`."""

import sys

from sldnet.cli import main

if __name__ == "__main__":
    sys.exit(main(["segment", *sys.argv[1:]]))
