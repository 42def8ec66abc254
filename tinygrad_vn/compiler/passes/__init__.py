"""From a graph to kernels with their memory. `runtime/plan.py` runs the passes in order."""
