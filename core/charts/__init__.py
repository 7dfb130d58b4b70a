"""Altair figures, built from DataFrames."""
