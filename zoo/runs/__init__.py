"""Run folders: their card, their files and their checkpoints. No Keras here."""
