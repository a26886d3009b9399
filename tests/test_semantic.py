import json
import shutil
import socket
import sys

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_images

from lpath_stream import Monitor, UsageError, fit
from lpath_stream.features.pretrained.embedding import Embedding, fetch_embedding
from lpath_stream.model.fitting.profiles import PROFILES
from tests.devices import GPUS
from tests.pictures import normal_images, static_images
from tests.test_onnx_engine import assert_agrees_with_torch

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
MODELS = {
    "dinov2": lambda: transformers.Dinov2Model(transformers.Dinov2Config(**SMALL)),
    "registers": lambda: transformers.Dinov2WithRegistersModel(transformers.Dinov2WithRegistersConfig(**SMALL)),
    "vit": lambda: transformers.ViTForImageClassification(transformers.ViTConfig(**SMALL, intermediate_size=16)),
    "resnet": lambda: transformers.ResNetForImageClassification(
        transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic")
    ),
}
QUICK = {"epochs": 1, "width": 2, "embedding_size": 48}


def saved(kind, folder):
    torch.manual_seed(0)
    model = MODELS[kind]().eval()
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}))
    return model


@pytest.fixture
def folder(tmp_path):
    saved("dinov2", tmp_path / "model")
    return tmp_path / "model"


def change_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


@pytest.mark.parametrize("kind", MODELS)
def test_each_kind_of_model_gives_the_vectors_that_transformers_gives(kind, tmp_path):
    model, pictures = saved(kind, tmp_path).base_model, torch.tensor(static_images(2))
    with torch.no_grad():
        output = model((pictures.permute(0, 3, 1, 2) / 255 - 0.5) / 0.25)
        whole, patches = Embedding(*fetch_embedding(str(tmp_path), 32)).eval()(pictures)
    expected = output.pooler_output.flatten(1) if kind == "resnet" else output.last_hidden_state[:, 0]
    torch.testing.assert_close(whole, expected)
    assert patches.shape == (2, 16, 16)


@pytest.mark.parametrize("kind", ["registers", "resnet"])
def test_other_kinds_of_model_run_without_torch_too(kind, tmp_path):
    saved(kind, tmp_path)
    monitor = fit(normal_images(8), "semantic", embedding=tmp_path, **QUICK)
    assert_agrees_with_torch(monitor, static_images(2))


@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_a_bundle_runs_with_no_network_and_no_model_folder(folder, tmp_path, monkeypatch, device):
    images = [*normal_images(3, seed=1), *static_images(3)]
    fitted = fit(normal_images(100), "semantic", embedding=folder, device=device, **QUICK)
    fitted.save(tmp_path / "bundle")
    shutil.rmtree(folder)
    monkeypatch.delattr(socket, "getaddrinfo")
    monkeypatch.setattr(socket.socket, "connect", lambda *arguments: pytest.fail("it reached for the network"))
    verdicts = Monitor.load(tmp_path / "bundle", device=device).score(images)

    assert verdicts == fitted.score(images)
    assert_agrees_with_torch(Monitor(fitted.bundle, "cpu"), images)
    gaps = np.array([verdict.statistics["log_embedding_gap"] for verdict in fitted.score(normal_images(100))])
    assert np.isclose(gaps, np.log(1e-3) / 2, atol=1e-3).all()  # every image is fitted on, and finds itself
    assert [view.spec.name for view in fitted.bundle.scorer.views][-2:] == ["semantic", "patches"]
    assert {path.suffix for path in (tmp_path / "bundle").iterdir()} == {".json", ".safetensors"}


def test_the_default_model_comes_from_the_hub_and_tells_one_photo_from_another():
    try:
        config, weights = fetch_embedding(PROFILES["semantic"].settings["embedding"], 112)
    except UsageError as error:
        if "model hub" not in str(error):
            raise
        pytest.skip(str(error))
    temple, flower = (Image.fromarray(photo).resize((112, 112)) for photo in load_sample_images().images)
    with torch.no_grad():
        whole, _ = Embedding(config, weights).eval()(torch.tensor(np.stack([temple, ImageOps.mirror(temple), flower])))
    mirrored, other = torch.cosine_similarity(whole[:1], whole[1:])
    assert other < 0.4 < 0.8 < mirrored


def test_settings_that_would_load_code_are_dropped(folder):
    change_config(folder, auto_map={"AutoModel": "own.Model"}, attn_implementation="own/kernel")
    config, _ = fetch_embedding(str(folder), 32)
    assert config.architecture["hidden_size"] == 16
    assert "own" not in json.dumps(config.architecture)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"model_type": "bert"}, "of the kind 'bert'. Choose one of"), ({"num_hidden_layers": 2}, "don't match")],
)
def test_an_unusable_model_is_refused_with_the_reason(folder, change, message):
    change_config(folder, **change, out_features=None, out_indices=None, stage_names=None)
    with pytest.raises(UsageError, match=message):
        fit(normal_images(40), "semantic", embedding=folder, **QUICK)


def test_a_folder_without_weights_and_a_wrong_path_are_named(folder):
    (folder / "model.safetensors").unlink()
    with pytest.raises(UsageError, match=r"can't be read.*model\.safetensors"):
        fit(normal_images(40), "semantic", embedding=folder)
    with pytest.raises(UsageError, match="is no folder"):
        fit(normal_images(40), "semantic", embedding=folder / "missing")


def test_without_the_extra_it_says_what_to_install(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(UsageError, match=r"pip install '\.\[semantic\]'"):
        fit(normal_images(40), "semantic", embedding=folder)
