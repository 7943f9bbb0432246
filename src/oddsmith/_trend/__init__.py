"""Trend filtering and the Hodrick-Prescott filter."""
