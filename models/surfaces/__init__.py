"""What EvAn and the dense baselines share: time surfaces in, errors out."""
