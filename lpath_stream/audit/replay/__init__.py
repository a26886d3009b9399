"""Checks a log against its bundles: its verdicts, incidents and seals, and that it holds each record once."""
