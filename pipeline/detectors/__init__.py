"""Training a detector, opening a stored one, and measuring it."""
