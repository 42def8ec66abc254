"""Automatic differentiation. Read `op`, `ops`, `value` and `backward`, in that order."""
