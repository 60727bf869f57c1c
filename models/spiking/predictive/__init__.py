"""Trained spiking layers that predict the next window, and their error on the host."""
