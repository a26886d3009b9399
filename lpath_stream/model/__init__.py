"""Fitting, evaluating, the bundle on disk, and `Monitor`."""
