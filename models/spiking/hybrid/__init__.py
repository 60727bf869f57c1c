"""Fixed coincidence neurons on the chip, and a nearest-prototype read-out on the host."""
