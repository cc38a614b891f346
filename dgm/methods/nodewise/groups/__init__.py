"""One graph for each group of rows, and the pairs that differ between them."""
