"""Each detector judges the rows of a source, and says when its incidents open and close. See `protocol`."""
