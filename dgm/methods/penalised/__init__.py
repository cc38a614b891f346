"""What the lasso and the graphical lasso share: the inner solver, and the choice of a penalty."""
