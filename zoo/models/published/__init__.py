"""Published weights: what there is, fetching them, and the Keras model that they make."""
