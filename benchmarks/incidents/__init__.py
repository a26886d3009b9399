"""How soon incidents open, and how rarely they do without cause."""
