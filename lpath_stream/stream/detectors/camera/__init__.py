"""Watches fixed cameras: each is judged against its own past, and a lasting fault is named in an operator's words.

It takes looks (`images.looks`), never pictures. It has no clock, randomness or I/O, so the same looks give the same
verdicts on any machine. docs/method/cameras.md has the method.
"""
