"""Verifies, reports on and recalibrates from a log, and explains a verdict. An archived log needs no broker."""
