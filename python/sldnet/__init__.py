"""A clothing parser in BVLC Caffe."""
