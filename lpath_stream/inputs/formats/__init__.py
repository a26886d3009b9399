"""Decodes and encodes image files. A format's library is imported when a file first needs it."""
