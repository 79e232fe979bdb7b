"""Recipes: their schema, and how files and overrides become one checked `Recipe`. No Keras here."""
