"""Bytes to pixels, reading folders and data sets, and synthetic faults."""
