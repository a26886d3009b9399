"""The page's HTTP routes. They are not an interface for other programs."""
