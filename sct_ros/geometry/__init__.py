"""Geometry of clusters, in numpy, for a whole scan at once."""
