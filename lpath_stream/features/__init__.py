"""Pixels to a row of named statistics. The only home of torch."""
