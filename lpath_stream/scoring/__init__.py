"""Turns feature rows into verdicts, with a detector for each view, one fused score, a p-value and reasons.

It uses no torch and no I/O. Replay runs this same code.
"""
