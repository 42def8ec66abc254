"""From a graph to kernels with their memory: `graph`, `layout`, `fusion`, `memory`."""
