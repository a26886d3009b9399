"""Reads a SOURCE, which is a file, a folder, a data set or images in memory, as a stream of named images."""
