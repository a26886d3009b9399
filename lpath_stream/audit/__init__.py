"""The formats of the log, its archive, and replay."""
