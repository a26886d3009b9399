"""Fits a bundle to normal images.

`steps` has the order of work; `settings` and `profiles` say what a user may choose.
"""
