"""The `dgm` command. Modules here import the library inside their functions, to start quickly."""
