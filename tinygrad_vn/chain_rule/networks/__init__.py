"""Explaining a layered model, which comes here as the plain `records` of its layers."""

from .diagram import draw
from .explaining import explain
from .exploring import explore
from .flow import gradient_flow
from .records import Layer, Network, Trial

__all__ = ["Layer", "Network", "Trial", "draw", "explain", "explore", "gradient_flow"]
