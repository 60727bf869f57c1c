"""The sections of a report, each made from stored results alone."""
