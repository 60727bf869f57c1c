"""Networks in Lava: as a process for your own graph, and as an engine in a supervised process."""
