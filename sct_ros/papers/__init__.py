"""Reproducing the tables of the SCT and RTN papers."""
