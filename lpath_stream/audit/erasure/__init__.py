"""Removes some records' content from an archive, so that the rest still verifies."""
