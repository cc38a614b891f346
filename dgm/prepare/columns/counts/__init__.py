"""Blocks of like counts, as sequencing and ecological surveys give."""
