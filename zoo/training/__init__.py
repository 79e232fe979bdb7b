"""One run: recipe, data, model, stages, run folder."""
