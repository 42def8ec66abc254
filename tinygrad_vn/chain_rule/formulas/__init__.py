"""The words and symbols.

The `writer` finds each factor's formula by running the ops' rules on `symbols`. `derivation` puts
the `factors` and the `diagnosis` in order, for `text` and `latex` to set.
"""
