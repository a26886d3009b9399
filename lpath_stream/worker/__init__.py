"""The long-lived process: it reads a batch, judges it, and commits its outputs and offsets together.

`loop` has the steps in order, and `commits` is the one owner of commits.
"""
