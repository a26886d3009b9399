"""Loads and runs pretrained image models, and measures the distances of their patch embeddings."""
