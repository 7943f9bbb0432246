"""Time every public function through every interface: ``python -m bench.sweep --help``."""
