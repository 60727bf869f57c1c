"""A sweep's grid and its trials."""
