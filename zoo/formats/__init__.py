"""Model files: opening them safely, writing each format, and checking what was written."""
