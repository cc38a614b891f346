"""A model for each kind of column: its scale, its outliers, and its missing or tied cells."""
