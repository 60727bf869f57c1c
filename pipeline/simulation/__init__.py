"""Writing simulated clips as a dataset folder."""
