"""The default fit of a linear model. Read columns, landscape, curvature, search and newton."""
