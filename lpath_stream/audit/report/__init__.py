"""One offline HTML page about a log."""
