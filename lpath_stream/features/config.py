"""Describes the networks and statistics of a feature row. It imports no torch, so a bundle can be read without it."""

from dataclasses import dataclass, replace
from typing import Any, Self

from lpath_stream.common.stored import stored_as

SIZES = (32, 64, 128)
DECODERS = ("gaussian", "learned-variance", "categorical")
OBJECTIVES = ("standard", "typical", "mmd", "typical+mmd")
NORMS = ("lp+lq", "l2")
LEARNT_LATENT = 32
MOBILENET = "mobilenetv4"
LOGGED_EMBEDDING_LENGTH = 64


@stored_as("channels size width latent decoder objective decoder_sigma", optional="linear_latent")
@dataclass(frozen=True)
class NetworkConfig:
    channels: int = 3
    size: int = 32
    width: int = 16
    latent: int = 100
    decoder: str = "gaussian"
    objective: str = "standard"
    decoder_sigma: float | None = None  # of the Gaussian decoder; left out, it follows the reconstruction error
    linear_latent: int | None = None  # how many latents lie along principal axes; None if all is convolutional

    @property
    def learnt_latent(self) -> int:
        return self.latent - (self.linear_latent or 0)

    def with_linear_path(self) -> Self:
        """Assigns the latents beyond the learnt ones to principal axes, up to one for each pixel value."""
        linear = min(self.latent - LEARNT_LATENT, self.channels * self.size**2)
        if linear <= 0:
            return self
        return replace(self, latent=linear + LEARNT_LATENT, linear_latent=linear)


@stored_as("name model_type architecture size pixel_mean pixel_spread")
@dataclass(frozen=True)
class EmbeddingConfig:
    name: str  # where it came from; only for people to read
    model_type: str
    architecture: dict[str, Any]
    size: int
    pixel_mean: list[float]
    pixel_spread: list[float]


@stored_as(
    "groups network residual_latent norms p q embedding",
    optional="residual_decoder spots_by_differences has_flaw_network",
)
@dataclass(frozen=True)
class FeatureConfig:
    groups: list[str]  # the names of files in `groups/`
    network: NetworkConfig
    residual_latent: int | None = None  # LPath-2M takes u and s from a second VAE, of this latent size
    norms: str = "lp+lq"
    # The exponents of the two norms: a small p responds to many small entries, and a large q to the largest.
    p: float = 0.5
    q: float = 8.0
    embedding: EmbeddingConfig | None = None
    residual_decoder: str | None = None  # of the second VAE; left out, like the first's
    spots_by_differences: bool = False  # the slower definition of `spots`, which `model.migrations` may select
    has_flaw_network: bool = False

    @property
    def networks(self) -> dict[str, NetworkConfig]:
        if not self.residual_latent:
            return {"main": self.network}
        second = replace(self.network, latent=self.residual_latent, linear_latent=None, decoder=self.scored_decoder)
        return {"main": self.network, "residual": second.with_linear_path() if self.network.linear_latent else second}

    @property
    def scored_decoder(self) -> str:
        """Returns the kind of decoder that gives the paper's statistics u and s."""
        return self.residual_decoder or self.network.decoder

    @property
    def orders(self) -> dict[str, float]:
        return {"l2": 2.0} if self.norms == "l2" else {"lp": self.p, "lq": self.q}

    @property
    def has_mobilenet(self) -> bool:
        """Returns whether the pretrained network is MobileNet, whose embedding is logged after the statistics."""
        return self.embedding is not None and self.embedding.model_type == MOBILENET

    @property
    def is_heavy(self) -> bool:
        """Returns whether an image takes many megabytes, as with a large embedding or a categorical decoder."""
        return (self.embedding is not None and not self.has_mobilenet) or self.network.decoder == "categorical"
