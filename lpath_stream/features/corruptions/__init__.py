"""Spoilt copies of the normal images, from which a `Contrast` learns."""
