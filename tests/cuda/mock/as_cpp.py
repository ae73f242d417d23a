"""as_cpp.py ROOT OUT: copies CUDA sources, with each launch turned into a loop over threads."""

import re
import sys
from pathlib import Path

LAUNCH = re.compile(r"([\w#]+(?:<\w+(?:, ?\w+)*>)?)\s*(?://.*\s*)*<<<([^;]*?)>>>")

root, out = map(Path, sys.argv[1:])
for source in [*root.rglob("*.cu"), *root.rglob("*.cuh"), *root.rglob("math_functions.hpp")]:
    text = LAUNCH.sub(r"for (mock::Grid grid(\2); grid.Next();) \1", source.read_text())
    copy = out / source.relative_to(root)
    copy.parent.mkdir(parents=True, exist_ok=True)
    if not copy.exists() or copy.read_text() != text:
        copy.write_text(text)
