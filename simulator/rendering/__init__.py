"""From posed meshes to frames of brightness."""
