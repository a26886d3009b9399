"""Runs the whole workflow in one command, on images that a dependency ships."""
