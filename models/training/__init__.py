"""What all models share in training."""
