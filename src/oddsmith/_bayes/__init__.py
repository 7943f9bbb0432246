"""Bayesian regression, model evidence and shrinkage of normal means."""
