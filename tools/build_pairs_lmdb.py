#!/usr/bin/env python3
"""Find each training photo's exemplar, and write the pairs LMDB. The same as `sldnet pairs`."""

import sys

from sldnet.cli import main

if __name__ == "__main__":
    sys.exit(main(["pairs", *sys.argv[1:]]))
