"""The door `python -m zoo.train`. The function `zoo.train` is in `zoo/api.py`."""
