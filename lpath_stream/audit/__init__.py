"""The formats of the log, its archive, replay, recalibration and the report."""
