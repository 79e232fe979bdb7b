"""NumPy arrays and their files."""
