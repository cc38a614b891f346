"""The stages of a fit, from the table to the result. `stages.py` shows them in order."""
