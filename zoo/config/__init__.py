"""The recipe's schema, and how files and overrides become one checked `Recipe`. No Keras here."""
