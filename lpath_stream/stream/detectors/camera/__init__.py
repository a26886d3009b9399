"""Watches fixed cameras: each is judged against its own past, and a lasting fault is named in an operator's words.

It takes frame descriptors (`inputs.descriptors`), never pictures. It has no clock, randomness or I/O, so the same
descriptors give the same verdicts on any machine. docs/method/cameras.md has the method.
"""
