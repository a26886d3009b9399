"""Small modules that every package may import: logging, wording, fault names, files, HTTP and the machine's limits."""
