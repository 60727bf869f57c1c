"""The binary formats that cameras and their software write."""
