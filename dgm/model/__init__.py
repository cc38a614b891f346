"""The statistical model: nodes and covariates, the nodes' families, and what is known or found."""
