"""The graphical lasso with an elastic-net penalty."""
