"""Searching a recipe's settings: spaces, studies and trials."""
