"""Computes the paper's likelihood path statistics: norms of the vectors that a VAE computes for a likelihood."""

from collections.abc import Mapping

from torch import Tensor

from lpath_stream.features.config import FeatureConfig
from lpath_stream.features.group import Group, Inputs, Words
from lpath_stream.features.norms import Columns, log_norms

# For each of the paper's vectors, the words for its p-norm and then for its q-norm.
WORDS = {
    "residual": [
        ("more unfamiliar detail", "a plainer picture"),
        ("a spot that stands out more", "fewer spots that stand out"),
    ],
    "latent_mean": [
        ("a busier picture", "an emptier picture"),
        ("one large shape stands out more", "large shapes stand out less"),
    ],
    "latent_sigma": [
        ("a harder picture to recognise", "an easier picture to recognise"),
        ("a part that is harder to recognise", "fewer parts that are hard to recognise"),
    ],
    "decoder_sigma": [
        ("a more irregular texture", "a more regular texture"),
        ("a more irregular spot", "fewer irregular spots"),
    ],
}


def words(config: FeatureConfig) -> Words:
    vectors = [name for name in WORDS if name != "decoder_sigma" or config.scored_decoder == "learned-variance"]
    return {f"log_{v}_{norm}": pair for v in vectors for norm, pair in zip(config.orders, WORDS[v], strict=False)}


def measure(inputs: Inputs) -> Columns:
    vae, mean = inputs.residual_latents()
    return path_norms(inputs.mean, inputs.log_variance, *vae.misfit(inputs.images, mean), inputs.config.orders)


def path_norms(
    mean: Tensor, log_variance: Tensor, residual: Tensor, sigma: Tensor | None, orders: Mapping[str, float]
) -> Columns:
    """Returns the paper's u, v and w, and s if the decoder learns its variance. Otherwise s would be constant."""
    vectors = {"residual": residual, "latent_mean": mean, "latent_sigma": (log_variance / 2).exp()}
    if sigma is not None:
        vectors["decoder_sigma"] = sigma
    return {key: column for name, vector in vectors.items() for key, column in log_norms(name, vector, orders).items()}


GROUP = Group(words, measure, heat_map=Inputs.reconstruction_error, uses_vae=True)
