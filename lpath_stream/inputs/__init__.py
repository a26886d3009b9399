"""Bytes to pixels: decoding, and the recipe that fit and the worker share.

Also synthetic faults, and small previews for people.
"""
