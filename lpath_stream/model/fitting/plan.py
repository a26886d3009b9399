"""A profile and the user's settings, to a recipe, a network and views."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from lpath_stream.errors import UsageError
from lpath_stream.features.config import SIZES, STATISTICS_VERSION, EmbeddingConfig, FeatureConfig, NetworkConfig
from lpath_stream.features.group import group_named
from lpath_stream.features.vae.building import TrainingData, with_chosen_latent
from lpath_stream.features.vae.training import steps_an_epoch
from lpath_stream.inputs.patch_grid import patches_for
from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.inputs.tiles import JPEG_BLOCK
from lpath_stream.model.fitting.profiles import CONTENT_VIEWS, NO_EMBEDDING, PHOTO_WEIGHTS, PROFILES, Method
from lpath_stream.model.fitting.settings import FIT, REPLACEABLE, FitSettings
from lpath_stream.model.fitting.splits import DEFAULT_RATE
from lpath_stream.scoring.view import ViewSpec
from lpath_stream.settings.options import parse_keywords

PLANE_SIZE = 128
TILES_A_SIDE = 8  # where a classifier reads them
# These see what the network's input loses. Images of 32 px or less lose nothing, and go without them.
LARGE_IMAGE_PARTS = ("tiles", "plane")


@dataclass(frozen=True)
class Plan:
    settings: FitSettings
    methods: dict[str, Method]  # by view
    residual_decoder: str | None = None

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        given = parse_keywords("fit", FIT, keywords)
        name = given.get("profile", FitSettings.profile)
        methods, presets, *_ = PROFILES[name]
        steps = {key: given[key] for key in ("scaling", "whitening", "detector") if key in given}
        # A view of distances, or of one statistic, has no use for another detector.
        changed = {v: m._replace(**steps) for v, m in methods.items() if m.detector in REPLACEABLE and not m.statistics}
        if steps and not changed:
            raise UsageError(f"The profile {name!r} has no {next(iter(steps))} to replace. Leave that setting out.")
        if "decoder_sigma" in given:  # which only that decoder has
            presets = {**presets, "decoder": "gaussian"}
        settings = FitSettings(**{**presets, **given})
        # A VAE of a few latents would spend them on its variance, and its residual would say little.
        residual_decoder = "gaussian" if settings.residual_latent and "decoder" not in given else None
        plan = cls(settings, methods | changed, residual_decoder)
        for applies, keys, cure in plan._conditions():
            if not applies and (idle := given.keys() & keys.split()):
                raise UsageError(f"The setting {min(idle)} would have no effect. Leave it out, or choose {cure}.")
        if settings.embedding == NO_EMBEDDING and plan.leads:
            raise UsageError(f"The profile {name!r} needs an embedding. Leave that setting out, or choose 'default'.")
        if "objects" in methods and settings.embedding_size < PLANE_SIZE:  # the other inputs are reduced from it
            raise UsageError(f"The profile {name!r} needs an embedding_size of {PLANE_SIZE} or more.")
        return plan.without_embedding() if settings.embedding == NO_EMBEDDING else plan

    def without_embedding(self) -> Self:
        methods = {
            view: how for view, how in self.methods.items() if how.statistics or group_named(view).needs != "large"
        }
        return replace(self, settings=replace(self.settings, embedding=None), methods=methods)

    @property
    def is_cross_fitted(self) -> bool:
        return PROFILES[self.settings.profile].is_cross_fitted

    @property
    def watches_cameras(self) -> bool:
        return PROFILES[self.settings.profile].watches_cameras

    @property
    def leads(self) -> tuple[str, ...]:
        return PROFILES[self.settings.profile].leads

    @property
    def flags_blanks(self) -> bool:
        """The paper's profiles are its method alone, and a camera's night may be black."""
        return len(self.methods) > 1 and not self.watches_cameras

    def preprocessing(self, longest_side: float = math.inf, area: float = 0) -> Preprocessing:
        """For a set with such a longest side, and such a usual area, in pixels."""
        needs = set(self._groups(longest_side > min(SIZES)).values())
        embedding_size = self.settings.embedding_size * ("large" in needs)
        has_mobilenet = "objects" in self.methods
        if has_mobilenet and longest_side < embedding_size:  # so that copies are corrupted at the images' own scale
            least = max(longest_side, self.settings.input_size)
            embedding_size = min(embedding_size, JPEG_BLOCK * math.ceil(least / JPEG_BLOCK))
        tiles, plane_size = "tiles" in needs, PLANE_SIZE * ("plane" in needs)
        patches = (self.settings.patches or patches_for(area)) * ("patches" in needs)
        size, look = self.settings.input_size, self.watches_cameras
        preprocessing = Preprocessing(size, 3, tiles, plane_size, embedding_size, has_descriptor=look, patches=patches)
        preprocessing = replace(preprocessing, picture_from_large=has_mobilenet)
        preprocessing = (
            replace(preprocessing, tiles_a_side=TILES_A_SIDE) if tiles and "pixels" in self.methods else preprocessing
        )
        return replace(preprocessing, black_level=self.settings.black_level, white_level=self.settings.white_level)

    def features(
        self, preprocessing: Preprocessing, embedding: EmbeddingConfig | None, data: TrainingData
    ) -> FeatureConfig:
        if embedding and preprocessing.patches and "patch_size" not in embedding.architecture:
            raise UsageError(
                f"The embedding {embedding.name!r} is a {embedding.model_type}, which has no patches. "
                "For the profile inspection, choose a DINOv2 or a ViT."
            )
        s, groups = self.settings, list(self._groups(preprocessing.tiles or preprocessing.plane_size > 0))
        latent = s.latent or NetworkConfig.latent
        network = NetworkConfig(
            preprocessing.channels, preprocessing.size, s.width, latent, s.decoder, s.objective, s.decoder_sigma
        )
        if PROFILES[s.profile].has_linear_path and s.decoder != "categorical":  # which has no linear optimum
            network = network.with_linear_path() if s.latent else with_chosen_latent(network, data)
        norms = (s.norms, s.norm_p, s.norm_q)
        return FeatureConfig(
            groups, network, s.residual_latent, *norms, embedding, self.residual_decoder, STATISTICS_VERSION
        )

    def epochs(self, data: TrainingData) -> int | None:
        steps = PROFILES[self.settings.profile].steps
        return self.settings.epochs or (steps and round(steps / steps_an_epoch(data)))

    def views(self, features: FeatureConfig) -> list[ViewSpec]:
        """Leads count alike. Any other view is then a guard, whose p-value is divided by the false-alarm rate.

        So a guard starts to count where it alone would raise an alert, and its noise below that hides nothing.
        """
        specs, rate = [], self.settings.false_alarm_rate or DEFAULT_RATE
        sees_photos = features.has_mobilenet and "pixels" in features.groups
        for view, method in self.methods.items():
            if method.statistics or view in features.groups:
                names = list(method.statistics or method.scored or group_named(view).words(features))
                weight = PHOTO_WEIGHTS[view] if sees_photos else method.weight
                weight = (1.0 if view in self.leads else rate) if self.leads else weight
                steps = (method.scaling, method.detector, names, method.whitening)
                specs.append(ViewSpec(view, *steps, weight, method.is_vague, sees_photos and view not in CONTENT_VIEWS))
        return specs

    def _groups(self, has_large_images: bool) -> dict[str, str]:
        """Each with the part of the recipe that it needs."""
        names = [view for view, method in self.methods.items() if not method.statistics]
        needs = {name: group_named(name).needs for name in (*names, "levels")}
        return {name: part for name, part in needs.items() if has_large_images or part not in LARGE_IMAGE_PARTS}

    def _conditions(self) -> list[tuple[bool, str, str]]:
        has_sized_input = (
            bool(self.methods.keys() & {"semantic", "objects"}) and self.settings.embedding != NO_EMBEDDING
        )
        return [
            (self.is_cross_fitted, "embedding", "the profile 'default', 'semantic' or 'inspection'"),
            (has_sized_input, "embedding_size", "the profile 'default' or 'semantic', with an embedding"),
            ("defects" in self.methods, "patches", "the profile 'inspection'"),
            ("path" in self.methods, "residual_latent norms norm_p norm_q", "another profile"),
            (self.settings.decoder == "gaussian", "decoder_sigma", "the decoder 'gaussian'"),
            (self.settings.norms != "l2", "norm_p norm_q", "the norms 'lp+lq'"),
        ]
