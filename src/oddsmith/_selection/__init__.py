"""Choosing among models: information criteria, searches over terms, and resampling."""
