"""Image files: the one reader, its cache, and folders and lists of them as data."""
