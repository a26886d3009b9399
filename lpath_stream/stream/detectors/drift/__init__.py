"""Tests whether the images of a source have drifted from the fitted ones, or have frozen."""
