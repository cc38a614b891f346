"""Methods that regress each node on the others, and then join the neighbourhoods."""
