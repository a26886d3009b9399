"""Defines and trains the variational autoencoder."""
