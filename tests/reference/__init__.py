"""Plain NumPy implementations that the tests and the benchmark compare oddsmith with."""
