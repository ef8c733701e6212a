"""The networks, in PyTorch. Only training, export and the torch back end import them.

`model.py` puts them together: an aligner (`aligners.py`, `alignment.py`, `rtn.py`) finds a frame for each cluster,
and a backbone (`backbones/`) judges the points in that frame.

Points are (batch, points, channels). Lengths are in metres, or in cluster radii for a `unit_sphere` model.
A frame is a (batch, 3, 3) matrix whose columns are its axes, so `points @ frame` are the coordinates along them.
"""
