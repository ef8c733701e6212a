"""The networks, in PyTorch. Only training, export and the torch back end import them."""
