"""From users' files and arrays to what a model takes. Training and prediction share all of it."""
