"""Detection methods, and the training that they share. ``registry`` lists them by name."""
