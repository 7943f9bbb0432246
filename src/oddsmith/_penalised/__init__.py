"""Lasso, ridge and elastic-net fits, their paths and their cross-validation."""
