"""Times sldnet beside its peers. `python -m benchmarks --help` says how."""
