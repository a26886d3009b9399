"""Makes synthetic corruptions of the normal images, on which the classifiers are trained."""
