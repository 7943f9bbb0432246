"""Unpenalised fits and their inference."""
