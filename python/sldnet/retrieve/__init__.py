"""Finding each training photo's exemplar, and storing the pairs for the data layer."""
