"""Turns a profile and the user's settings into the preprocessing, the networks and the views to fit."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from lpath_stream.errors import UsageError
from lpath_stream.features.config import SIZES, EmbeddingConfig, FeatureConfig, NetworkConfig
from lpath_stream.features.group import group_named
from lpath_stream.features.groups.spots import CELLS_A_SIDE
from lpath_stream.features.vae.building import TrainingData, with_chosen_latent
from lpath_stream.features.vae.training import steps_an_epoch
from lpath_stream.inputs.patch_grid import PATCH_SIDE, PLAIN_PATCH_SIDE, patches_for
from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.inputs.tiles import JPEG_BLOCK, USUAL_TILES_A_SIDE
from lpath_stream.model.fitting.profiles import CONTENT_VIEWS, NO_EMBEDDING, PHOTO_WEIGHTS, PROFILES, Method, Profile
from lpath_stream.model.fitting.rates import DEFAULT_RATE
from lpath_stream.model.fitting.settings import FIT, REPLACEABLE, FitSettings
from lpath_stream.scoring.view import ViewSpec
from lpath_stream.settings.options import parse_keywords

PLANE_SIZE = 128
CLASSIFIER_TILES_A_SIDE = 8
# These show what the network's input loses. Images of 32 px or less lose nothing, and go without them.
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
        methods = _methods_with(given, name)
        presets = dict(PROFILES[name].settings)
        if "decoder_sigma" in given:  # only the Gaussian decoder has that
            presets["decoder"] = "gaussian"
        settings = FitSettings(**{**presets, **given})
        # A VAE of a few latents would spend them on its variance, and its residual would say little.
        residual_decoder = "gaussian" if settings.residual_latent and "decoder" not in given else None
        plan = cls(settings, methods, residual_decoder)
        plan._refuse_idle_settings(given.keys())
        if settings.embedding == NO_EMBEDDING and plan.profile.needs_embedding:
            raise UsageError(f"The profile {name!r} needs an embedding. Leave that setting out, or choose 'default'.")
        if "objects" in methods and settings.embedding_size < PLANE_SIZE:  # the other inputs are reduced from it
            raise UsageError(f"The profile {name!r} needs an embedding_size of {PLANE_SIZE} or more.")
        return plan.without_embedding() if settings.embedding == NO_EMBEDDING else plan

    def without_embedding(self) -> Self:
        methods = {
            view: method
            for view, method in self.methods.items()
            if method.statistics or group_named(view).needs != "large"
        }
        return replace(self, settings=replace(self.settings, embedding=None), methods=methods)

    @property
    def profile(self) -> Profile:
        return PROFILES[self.settings.profile]

    @property
    def requested_rate(self) -> float:
        return self.settings.false_alarm_rate or DEFAULT_RATE

    @property
    def flags_blanks(self) -> bool:
        """Returns whether a blank frame is always flagged.

        The paper's profiles have no rule beside its method, and a camera's night may be black.
        """
        return len(self.methods) > 1 and not self.profile.watches_cameras

    def preprocessing(self, longest_side: float = math.inf, area: float = 0) -> Preprocessing:
        """Returns the preprocessing for a set whose images have this longest side and median area, in pixels."""
        settings = self.settings
        needs = set(self._groups(longest_side > min(SIZES)).values())
        embedding_size = settings.embedding_size if "large" in needs else 0
        has_mobilenet = "objects" in self.methods
        if has_mobilenet and longest_side < embedding_size:  # so that copies are corrupted at the images' own scale
            least = max(longest_side, settings.input_size)
            embedding_size = min(embedding_size, JPEG_BLOCK * math.ceil(least / JPEG_BLOCK))
        # The embedding's input serves as the plane where the grid of `spots` fits it, which spares a resizing.
        is_plane = has_mobilenet and embedding_size >= PLANE_SIZE and embedding_size % (2 * CELLS_A_SIDE) == 0
        plane_size = embedding_size if is_plane else PLANE_SIZE
        classifies_tiles = "tiles" in needs and "pixels" in self.methods
        return Preprocessing(
            size=settings.input_size,
            channels=3,
            tiles="tiles" in needs,
            plane_size=plane_size if "plane" in needs else 0,
            embedding_size=embedding_size,
            has_descriptor=self.profile.watches_cameras,
            patches=(settings.patches or patches_for(area)) if "patches" in needs else 0,
            patch_side=PATCH_SIDE if "patches" in needs else PLAIN_PATCH_SIDE,
            black_level=settings.black_level,
            white_level=settings.white_level,
            tiles_a_side=CLASSIFIER_TILES_A_SIDE if classifies_tiles else USUAL_TILES_A_SIDE,
            picture_from_large=has_mobilenet,
        )

    def features(
        self, preprocessing: Preprocessing, embedding: EmbeddingConfig | None, data: TrainingData
    ) -> FeatureConfig:
        if embedding and preprocessing.patches and "patch_size" not in embedding.architecture:
            raise UsageError(
                f"The embedding {embedding.name!r} is a {embedding.model_type}, which has no patches. "
                "For the profile inspection, choose a DINOv2 or a ViT."
            )
        settings = self.settings
        network = NetworkConfig(
            channels=preprocessing.channels,
            size=preprocessing.size,
            width=settings.width,
            latent=settings.latent or NetworkConfig.latent,
            decoder=settings.decoder,
            objective=settings.objective,
            decoder_sigma=settings.decoder_sigma,
        )
        if self.profile.has_linear_path and settings.decoder != "categorical":  # which has no linear optimum
            network = network.with_linear_path() if settings.latent else with_chosen_latent(network, data)
        return FeatureConfig(
            groups=list(self._groups(preprocessing.tiles or preprocessing.plane_size > 0)),
            network=network,
            residual_latent=settings.residual_latent,
            norms=settings.norms,
            p=settings.norm_p,
            q=settings.norm_q,
            embedding=embedding,
            residual_decoder=self.residual_decoder,
            has_flaw_network="defects" in self.methods,
        )

    def epochs(self, data: TrainingData) -> int | None:
        if self.settings.epochs or not self.profile.steps:
            return self.settings.epochs
        return round(self.profile.steps / steps_an_epoch(data))

    def views(self, features: FeatureConfig) -> list[ViewSpec]:
        sees_photos = features.has_mobilenet and "pixels" in features.groups
        return [
            ViewSpec(
                name=view,
                scaling=method.scaling,
                detector=method.detector,
                statistics=list(method.statistics or method.scored or group_named(view).words(features)),
                whitening=method.whitening,
                weight=self._weight(view, sees_photos),
                is_vague=method.is_vague,
                is_gated=sees_photos and view not in CONTENT_VIEWS,
            )
            for view, method in self.methods.items()
            if method.statistics or view in features.groups
        ]

    def _weight(self, view: str, sees_photos: bool) -> float:
        """Returns a view's weight in the fused score.

        In a profile with primary views, those weigh 1 and the auxiliary views weigh the false-alarm rate. So an
        auxiliary view starts to count where it alone would raise an alert, and its noise below that hides nothing.
        """
        if primary := self.profile.primary_views:
            return 1.0 if view in primary else self.requested_rate
        return PHOTO_WEIGHTS[view] if sees_photos else self.methods[view].weight

    def _groups(self, has_large_images: bool) -> dict[str, str]:
        """Maps each group of statistics to the part of the preprocessed image that it needs."""
        names = [view for view, method in self.methods.items() if not method.statistics]
        needs = {name: group_named(name).needs for name in (*names, "levels")}
        return {name: part for name, part in needs.items() if has_large_images or part not in LARGE_IMAGE_PARTS}

    def _refuse_idle_settings(self, given: Collection[str]) -> None:
        """Raises if the user gave a setting that would have no effect."""
        has_sized_input = (
            bool(self.methods.keys() & {"semantic", "objects"}) and self.settings.embedding != NO_EMBEDDING
        )
        conditions = [
            ("embedding" in self.profile.settings, "embedding", "the profile 'default', 'semantic' or 'inspection'"),
            (has_sized_input, "embedding_size", "the profile 'default' or 'semantic', with an embedding"),
            (False, "labels", "the profile 'vectors'"),
            ("defects" in self.methods, "patches", "the profile 'inspection'"),
            ("path" in self.methods, "residual_latent norms norm_p norm_q", "another profile"),
            (self.settings.decoder == "gaussian", "decoder_sigma", "the decoder 'gaussian'"),
            (self.settings.norms != "l2", "norm_p norm_q", "the norms 'lp+lq'"),
        ]
        for applies, keys, remedy in conditions:
            if not applies and (idle := set(given) & set(keys.split())):
                raise UsageError(f"The setting {min(idle)} would have no effect. Leave it out, or choose {remedy}.")


def _methods_with(given: Mapping[str, Any], profile: str) -> dict[str, Method]:
    """Returns the profile's methods, with any scaling, whitening or detector that the user gave."""
    methods = PROFILES[profile].methods
    overrides = {key: given[key] for key in ("scaling", "whitening", "detector") if key in given}
    # A view of distances, or of one statistic, has no use for another detector.
    changed = {
        view: method._replace(**overrides)
        for view, method in methods.items()
        if method.detector in REPLACEABLE and not method.statistics
    }
    if overrides and not changed:
        raise UsageError(f"The profile {profile!r} has no {next(iter(overrides))} to replace. Leave that setting out.")
    return methods | changed
