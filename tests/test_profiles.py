import tomllib
from pathlib import Path

import numpy as np
import pytest

from lpath_stream import Monitor, UsageError, fit
from tests.pictures import normal_images, static_images

PRESETS = Path(__file__).parent.parent / "configs"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"detector": "svm"}, "detector must be copod, ecod, .* or ocsvm, not 'svm'"),
        ({"input_size": 48}, "input_size must be 32, 64 or 128, not 48"),
        ({"latent": 2.5}, "latent must be a whole number from 1"),
        ({"norm_p": float("nan")}, "norm_p must be a number"),
        ({"latnet": 5}, "no setting 'latnet'. Did you mean 'latent'"),
        ({"profile": "camera", "embedding": "a/b"}, "choose the profile 'default', 'semantic' or 'inspection'"),
        ({"profile": "semantic", "embedding": "none"}, "needs an embedding"),
        ({"embedding": "a/b", "embedding_size": 64}, "embedding_size of 128 or more"),
        ({"decoder": "categorical", "decoder_sigma": 0.1}, "choose the decoder 'gaussian'"),
        ({"norms": "l2", "norm_p": 0.3}, "norm_p would have no effect"),
        ({"profile": "semantic", "embedding": ""}, "embedding must be some text"),
        ({"profile": "elbo", "detector": "knn"}, "no detector to replace"),
    ],
)
def test_a_wrong_setting_is_named_before_any_image_is_read(settings, message):
    with pytest.raises(UsageError, match=message):
        fit("no-such-folder", **settings)


@pytest.mark.parametrize("preset", [*sorted(PRESETS.glob("paper-*.toml")), PRESETS / "elbo.toml"], ids=lambda p: p.stem)
def test_each_preset_fits_a_bundle_with_its_settings(preset, cli, tmp_path):
    np.save(tmp_path / "images.npy", normal_images(40)[..., 0])
    fitted = cli("fit", tmp_path / "images.npy", "--config", preset, "--out", tmp_path / "b", "--epochs=1", "--width=2")
    assert fitted.status == 0, fitted.err
    monitor = Monitor.load(tmp_path / "b")
    described = monitor.bundle.describe()
    found = described | described["features"] | described["features"]["network"] | described["views"][0]
    asked = {
        key: value for key, value in tomllib.loads(preset.read_text())["fit"].items() if key not in ("epochs", "width")
    }
    assert {key: found[key] for key in asked} == asked
    assert np.isfinite(monitor.score(static_images(1))[0].score)
