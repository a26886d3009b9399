"""One worker over millions of images, and what it holds on to."""
