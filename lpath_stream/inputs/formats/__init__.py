"""An image file's bytes to its pictures, and back. A format's library is imported when a file first needs it."""
