"""The spiking detectors: their encoding, their synthetic anomalies, and a folder for each."""
