"""What happens to a table before any method sees it."""
