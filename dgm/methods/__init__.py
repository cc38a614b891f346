"""One folder per family of methods. `registry` lists them; `estimate` is what each returns."""
