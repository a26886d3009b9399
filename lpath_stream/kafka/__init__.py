"""Wraps kafka-python in a small client. No other package sees kafka-python's types or exceptions."""
