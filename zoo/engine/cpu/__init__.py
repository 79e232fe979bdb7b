"""Rewrites that make a CPU quicker and change no result. `switch.py` turns them off."""
