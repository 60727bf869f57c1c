"""The event-driven engine: its tables, its kernel, and the object that joins them."""
