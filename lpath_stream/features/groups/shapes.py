"""Computes only the first statistic of `latent`. With a linear path, the second is slow and adds nothing."""

from lpath_stream.features.distances import MahalanobisDistance
from lpath_stream.features.group import Group
from lpath_stream.features.groups import latent

NAME = "log_hidden_distance"
GROUP = Group(
    lambda config: {NAME: latent.WORDS[NAME]},
    lambda inputs: {NAME: inputs.hidden},
    distances={NAME: MahalanobisDistance},
    uses_vae=True,
)
