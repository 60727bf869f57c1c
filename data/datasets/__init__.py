"""Dataset folders, their labels, and tonic datasets."""
