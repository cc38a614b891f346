"""One folder per family of methods. `registry` lists them."""
