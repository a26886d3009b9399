"""Turns pixels into a row of named statistics. No other package imports torch.

`groups/` says what the statistics are, `vae/` is the network and its training, and `engines/` runs them.
"""
