"""Columns that others determine: totals, copies, full sets of dummies and proportions."""
