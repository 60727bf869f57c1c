"""General formats that can hold events: numpy, HDF5 and text."""
