"""Runs a broker on this machine, for trials, the demo and the tests."""
