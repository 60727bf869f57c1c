"""Opening a stored detector, and measuring it."""
