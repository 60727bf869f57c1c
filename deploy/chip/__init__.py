"""What a network would need of a chip, and cost on it. No chip was at hand: these are estimates."""
