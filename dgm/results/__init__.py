"""A finished fit: storing it, cutting it, drawing it and exporting it."""
