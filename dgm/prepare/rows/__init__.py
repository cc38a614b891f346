"""Rows that are not independent and alike: repeats, subjects, series and unequal scales."""
