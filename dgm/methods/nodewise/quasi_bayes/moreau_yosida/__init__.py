"""The sampler for a point-mass spike and a Laplace slab, through the forward-backward envelope."""
