"""The steps of one run, which `zoo/api.py` calls in order."""
