"""A Keras model as a graph of steps and blocks: reading, freezing and copying it."""
