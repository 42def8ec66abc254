"""Automatic differentiation. Read `op`, `ops`, `node`, `backward` and `value`, in that order."""
