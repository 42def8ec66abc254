"""The numbers: `links` through each op, a `factor_graph` of them, and the `ranking` of paths."""
