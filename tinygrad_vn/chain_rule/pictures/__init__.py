"""Graphviz pictures of paths, of compute graphs and of networks."""
