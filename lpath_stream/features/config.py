"""The network's shape. Apart from `vae`, so that a bundle can be read without torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NetworkConfig:
    channels: int = 3
    size: int = 32
    width: int = 32
    latent: int = 100
    # The exponents of the two norms: a small p measures how wide a vector is, a large q how tall.
    p: float = 0.5
    q: float = 8.0
