"""A user's own embeddings, confidence and gate."""
