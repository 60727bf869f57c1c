"""The controls that have no network."""
