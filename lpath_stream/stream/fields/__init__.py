"""Follows what the user's own model says of each source's images, from the fields of their records."""
