"""A sweep's grid, its trials and its table."""
