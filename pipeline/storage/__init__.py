"""Output folders: locks, keys, and which files are ours."""
