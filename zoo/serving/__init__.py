"""`zoo serve`: a model behind HTTP, and a page to try it on. No Keras here."""
