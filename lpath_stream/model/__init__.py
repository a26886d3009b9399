"""Holds the bundle, which is a fitted model on disk, and `Monitor`, which runs one."""
