"""Procedural streets, scanned by ray casting."""
