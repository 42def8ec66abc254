"""The interactive page. Python writes every number and formula, and the browser only shows them.

A `scene` holds the diagram, the `steps` of the two passes and the derivations, which `markup` sets
as HTML. `page` packs it into one file with the style sheet and the scripts beside this module.
`one_weight` makes the scene of an explanation, and `networks.exploring` that of a model.
"""
