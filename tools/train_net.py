#!/usr/bin/env python3
"""Train a model on a dataset. The same as `sldnet train`."""

import sys

from sldnet.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
