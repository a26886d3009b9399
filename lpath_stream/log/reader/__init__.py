"""Reads a log, from an archive or from its topics."""
