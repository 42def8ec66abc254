"""From one call of a Python function to a graph, and the checks that keep that graph true."""
