"""The model that comes with sldnet."""

from pathlib import Path

BUNDLED = Path(__file__).with_name("garments.caffemodel")
