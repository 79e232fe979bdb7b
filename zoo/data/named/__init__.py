"""The data sets that have a name, and their downloads."""
