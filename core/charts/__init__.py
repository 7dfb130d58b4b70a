"""Altair figures, built from DataFrames.

Channels are objects such as `alt.X("x:Q")`: Altair takes 10 ms to work out the class of each string or dictionary.
"""
