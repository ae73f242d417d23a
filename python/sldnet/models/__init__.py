"""The model that comes with sldnet."""

from pathlib import Path

BUNDLED = Path(__file__).with_name("garments.caffemodel")
# The checksums of the files that have had this name. Runs that started from one still resume.
EARLIER_BUNDLED = ("3c66dd80",)
