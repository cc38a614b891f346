"""Methods that estimate the whole precision matrix at once."""
