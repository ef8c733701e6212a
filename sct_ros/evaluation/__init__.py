"""Scoring a model on bags and object sets, and the report."""
