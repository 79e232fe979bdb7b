"""Data of each kind, and its splits. Training and prediction share the readers."""
