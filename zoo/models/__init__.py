"""The builders, and what they are made of. Each file registers its own, so adding a file adds a model."""
