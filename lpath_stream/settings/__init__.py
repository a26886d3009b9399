"""Declares the settings: how each is parsed, which commands take it, and its type. It imports nothing heavy."""
