"""Meshes, rotations and the camera's view."""
