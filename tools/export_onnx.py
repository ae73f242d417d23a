#!/usr/bin/env python3
"""Write a model as ONNX. The same as `sldnet export`."""

import sys

from sldnet.cli import main

if __name__ == "__main__":
    sys.exit(main(["export", *sys.argv[1:]]))
