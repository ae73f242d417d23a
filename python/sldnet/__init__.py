"""A clothing parser in BVLC Caffe."""

import os
from typing import TYPE_CHECKING, Any

from sldnet.errors import SldnetError

if TYPE_CHECKING:
    from sldnet.segment import Garment, Segmentation, Segmenter

__all__ = ["Garment", "Segmentation", "Segmenter", "SldnetError"]

# Caffe reads this as it loads. Otherwise it logs thousands of lines for each net.
os.environ.setdefault("GLOG_minloglevel", "2")


def __getattr__(name: str) -> Any:
    """Loads Caffe only for those who need it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from sldnet import segment

    return getattr(segment, name)
