"""Runs as much of deploy/ as needs no container engine and no cluster."""
