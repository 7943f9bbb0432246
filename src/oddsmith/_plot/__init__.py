"""Plots. matplotlib loads when the first one is drawn."""
