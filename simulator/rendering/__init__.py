"""From pose_matrices meshes to frames of brightness."""
