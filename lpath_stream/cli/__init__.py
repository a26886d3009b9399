"""The command line. It parses arguments and prints results, and each command calls the Python API."""
