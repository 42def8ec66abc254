"""Times tinygrad_vn beside its peers. `python -m benchmarks --help` lists the options."""
