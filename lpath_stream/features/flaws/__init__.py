"""A small network that finds cracks, pits and stains, and learns them from flaws that are painted on good parts."""
