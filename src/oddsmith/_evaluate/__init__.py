"""Judging a classifier by its scores, whatever model gave them."""
