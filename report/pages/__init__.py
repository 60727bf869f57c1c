"""The HTML pages of runs and sweeps, and their parts."""
