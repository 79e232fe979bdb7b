"""Labelled data: read from a name, a path or arrays, and split. No Keras here."""
