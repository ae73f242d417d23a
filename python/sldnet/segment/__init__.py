"""Photos in, garments out."""

from sldnet.segment.result import Garment, Segmentation
from sldnet.segment.segmenter import Segmenter

__all__ = ["Garment", "Segmentation", "Segmenter"]
