"""Reads and decodes images, and applies the preprocessing that `fit` and the worker share.

It also makes synthetic faults, and small previews for people.
"""
