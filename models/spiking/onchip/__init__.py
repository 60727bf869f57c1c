"""The default detector, which is a trained spiking network from its input to its alarm."""
