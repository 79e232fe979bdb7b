"""The fit engine: the only code that fits. Importing most of its modules imports Keras."""
