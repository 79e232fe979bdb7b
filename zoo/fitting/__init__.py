"""The fit engine: the only code that fits. Importing its modules imports Keras."""
