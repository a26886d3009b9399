"""Declares each setting once, for its keyword, flag, variable and config key. It imports nothing heavy."""
