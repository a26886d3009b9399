"""Every statistic in a feature row, in column order, and what it means to a person."""

from typing import NamedTuple


class Statistic(NamedTuple):
    name: str
    group: str
    high: str
    low: str


_PATH = [
    ("log_residual_lp", "harder to reconstruct overall", "easier to reconstruct overall"),
    ("log_residual_lq", "a worse-reconstructed spot", "a better-reconstructed worst spot"),
    ("log_latent_mean_lp", "more learned patterns at once", "fewer learned patterns at once"),
    ("log_latent_mean_lq", "a stronger dominant pattern", "a weaker dominant pattern"),
    ("log_latent_sigma_lp", "a less certain encoding", "a more certain encoding"),
    ("log_latent_sigma_lq", "a wider widest latent", "a narrower widest latent"),
]
# Each band of second differences: its name, and what its wide and its tall norm measure.
_LUMA_BANDS = [
    ("fine_detail", "fine detail", "fine edges"),
    ("medium_detail", "medium-scale detail", "medium-scale edges"),
    ("coarse_detail", "coarse detail", "coarse edges"),
]
_CHROMA_BANDS = [
    ("fine_chroma", "fine colour detail", "fine colour edges"),
    ("medium_chroma", "medium-scale colour detail", "medium-scale colour edges"),
]


def catalog(channels: int) -> list[Statistic]:
    statistics = [Statistic(name, "path", high, low) for name, high, low in _PATH]
    for band, detail, edges in _LUMA_BANDS + (_CHROMA_BANDS if channels == 3 else []):
        statistics.append(Statistic(f"log_{band}_lp", "detail", f"more {detail}", f"less {detail}"))
        statistics.append(Statistic(f"log_{band}_l2", "detail", f"stronger {edges}", f"weaker {edges}"))
    if channels == 1:
        return [
            *statistics,
            Statistic("mean_grey", "levels", "brighter", "darker"),
            Statistic("spread_grey", "levels", "more contrast", "less contrast"),
        ]
    colours = ("red", "green", "blue")
    statistics += [Statistic(f"mean_{c}", "levels", f"brighter in {c}", f"darker in {c}") for c in colours]
    statistics += [
        Statistic(f"spread_{c}", "levels", f"more contrast in {c}", f"less contrast in {c}") for c in colours
    ]
    return statistics
