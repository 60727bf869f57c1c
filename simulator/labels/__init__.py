"""Which agents are anomalous, and the truth that is kept beside the events."""
