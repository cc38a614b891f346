"""From files and objects to typed columns."""
