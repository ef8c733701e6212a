"""One reader for each format of point file. `io/files.py` chooses among them."""
