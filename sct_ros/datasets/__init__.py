"""Object sets and the figures that are measured on them."""
