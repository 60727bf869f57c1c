"""From a float network to an integer one, in passes: trace, fold, quantise, tune, measure."""
