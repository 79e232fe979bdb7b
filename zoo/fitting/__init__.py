"""`zoo.fit`: a user's own compiled model and data, on the engine."""
