"""What moves in a scene, and when it comes and goes."""
