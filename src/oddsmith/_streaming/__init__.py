"""Fits to data that is read in batches, again and again, and never held whole.

A survey of the `Source` keeps a small sample with a row for every level, from which `prepare`
learns the recipe. The usual solvers then run on sums over the batches, one pass for each step.
"""
