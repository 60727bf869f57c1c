"""The spiking detectors: one encoding and one set of layers, with three ways of scoring."""
