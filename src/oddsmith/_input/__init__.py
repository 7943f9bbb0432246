"""Turn what users pass into checked arrays and model matrices."""
