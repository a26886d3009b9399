"""The settings of `fit`. Their flags, variables, config keys and reference page follow from this declaration."""

from dataclasses import dataclass
from functools import partial

from lpath_stream.features.config import DECODERS, NORMS, OBJECTIVES, SIZES
from lpath_stream.inputs.limits import BIT_DEPTHS
from lpath_stream.inputs.sources.settings import EVERY
from lpath_stream.model.fitting.profiles import PROFILES
from lpath_stream.scoring.detectors import DETECTORS, SCALINGS, WHITENINGS
from lpath_stream.settings import parsers as kind
from lpath_stream.settings.options import DEVICE, options_in, setting
from lpath_stream.settings.parsers import Choice, Number

REPLACEABLE = [name for name in DETECTORS if name != "one-sided"]
LEVEL = Number(float, -1e38, 1e38, "a number")
expert = partial(setting, section="the network and the views (a profile may have other defaults)")


@dataclass(frozen=True)
class FitSettings:
    profile: str = setting("default", Choice(PROFILES), "NAME", "a preset of network and views")
    false_alarm_rate: float | None = setting(
        None, kind.rate, "R", "share of normal images to flag (default: near 0.01)"
    )
    epochs: int | None = setting(None, Number(int, 1), "N", "train for at most this many")
    seed: int = setting(0, Number(int, 0, 2**63 - 1), "N", "for the splits and the training")
    independent: bool = setting(False, kind.yes_or_no, "", "count look-alike images as separate, as from fixed cameras")
    labels: object = setting(
        None, kind.labels, "FILE", "the class of each vector: a .npy or text file, or a column's name"
    )
    device: str = setting(DEVICE.default, DEVICE.parse, DEVICE.metavar, DEVICE.help)
    every: float | None = setting(None, EVERY.parse, EVERY.metavar, EVERY.help)
    input_size: int = expert(32, Choice(SIZES), "PX", "the side of the network's input")
    width: int = expert(8, Number(int, 1, 128), "N", "channels of the network's first layer")
    latent: int | None = expert(None, Number(int, 1, 100_000), "N", "the latent size (default: by the images)")
    residual_latent: int | None = expert(None, Number(int, 1, 100_000), "N", "that of a second VAE, for the residual")
    decoder: str = expert("learned-variance", Choice(DECODERS), "NAME", "the distribution of a pixel's value")
    decoder_sigma: float | None = expert(None, Number(float, 0.001, 10), "S", "fix the Gaussian's spread; white is 1")
    objective: str = expert("standard", Choice(OBJECTIVES), "NAME", "what training asks of the latents")
    norms: str = expert("lp+lq", Choice(NORMS), "NAME", "of the path's vectors")
    norm_p: float = expert(0.5, Number(float, 0.05, 2), "P", "the small exponent of lp+lq")
    norm_q: float = expert(8.0, Number(float, 2, 1000), "Q", "the large exponent of lp+lq")
    scaling: str | None = expert(None, Choice(SCALINGS), "NAME", "of each statistic, in the views that model a density")
    whitening: str | None = expert(None, Choice(WHITENINGS), "NAME", "of those views")
    detector: str | None = expert(None, Choice(REPLACEABLE), "NAME", "of those views")
    embedding: str | None = expert(
        None, kind.path_text, "MODEL", "a pretrained model: a folder, a name on the hub, or none"
    )
    embedding_size: int = expert(
        224, Number(int, 32, 1024), "PX", "the side of the embedding's input, which is 144 in the profile default"
    )
    patches: int | None = expert(
        None, Number(int, 16, 16_384), "N", "for inspection: to a picture (default: by its size)"
    )
    bit_depth: int | None = expert(None, Choice(BIT_DEPTHS), "BITS", "that 16-bit images use (default: as they need)")
    black_level: float | None = expert(None, LEVEL, "VALUE", "black, in images not of 8 bits (default: learnt)")
    white_level: float | None = expert(None, LEVEL, "VALUE", "white, in those images (default: learnt)")


FIT = options_in(FitSettings)
