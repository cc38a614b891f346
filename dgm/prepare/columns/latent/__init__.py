"""A Gaussian model behind the cells, which turns missing and coarse ones into rows that a method can use."""
