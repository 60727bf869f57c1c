"""One module for each verb of `oddspike.pipeline`."""
