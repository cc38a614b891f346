"""Neighbourhoods that involve an unordered category, whose levels enter and leave a regression together."""
