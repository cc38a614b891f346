"""What a graph says about its variables: their modules, and how central they are."""
