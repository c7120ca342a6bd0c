"""One strategy for each way of running workers. `choose.py` picks one, and nothing else asks which."""
