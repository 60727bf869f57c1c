"""Times measured on this machine, for a network and for its dense twin."""
