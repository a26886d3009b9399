"""The calibration strategies, by the names that profiles give them.

A strategy chooses the false-alarm rate, splits the images, and calibrates the scores once the VAE is trained.
"""

from lpath_stream.model.fitting.profiles import StrategyName
from lpath_stream.model.fitting.strategies.camera import CameraStrategy
from lpath_stream.model.fitting.strategies.cross_fitted import CrossFittedStrategy, ExtrapolatedStrategy
from lpath_stream.model.fitting.strategies.held_out import HeldOutStrategy
from lpath_stream.model.fitting.strategies.protocol import Strategy

STRATEGIES: dict[StrategyName, Strategy] = {
    "held-out": HeldOutStrategy(),
    "cross-fitted": CrossFittedStrategy(),
    "extrapolated": ExtrapolatedStrategy(),
    "camera": CameraStrategy(),
}
