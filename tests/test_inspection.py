"""The profile inspection, on made-up parts and a tiny untrained embedding."""

import base64
import io
import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
import transformers
from PIL import Image, ImageDraw

import lpath_stream as api
from lpath_stream.cli.bundle_summary import advice_for, bundle_summary
from lpath_stream.common.stored import to_stored
from lpath_stream.features.extractor import Extractor
from lpath_stream.features.flaws.network import FlawNetwork, patch_odds
from lpath_stream.features.flaws.training import train_flaw_network
from lpath_stream.features.pretrained import patch_distances
from lpath_stream.features.pretrained.tiling import LONGEST_TILE
from lpath_stream.inputs.patch_grid import grid_for, patches_for
from lpath_stream.inputs.previews import spread_heat
from lpath_stream.inputs.regions import Region, hottest_region
from lpath_stream.log.notices import parse_notice
from lpath_stream.log.segments import decode_message
from tests.logs import FORMAT_1, outputs_for, store
from tests.pictures import encode, write_folder
from tests.test_onnx_engine import assert_agrees_with_torch

WIDTH, HEIGHT = 160, 96
FLAW = (0.75, 0.3)
QUICK = {"epochs": 10, "width": 2, "latent": 4, "device": "cpu"}
TINY = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 56}


def part(seed, flawed=False, size=(WIDTH, HEIGHT), radius=7):
    rng = np.random.default_rng(seed)
    shading = Image.fromarray(rng.integers(135, 150, (3, 3), dtype=np.uint8)).resize(size, Image.Resampling.BICUBIC)
    picture = Image.fromarray((shading + rng.normal(scale=2, size=size[::-1])).astype(np.uint8))
    if flawed:
        ImageDraw.Draw(picture).circle(np.multiply(FLAW, size).tolist(), radius, fill=10)
    return picture


def parts(count, first=0, flawed=False):
    return [part(first + index, flawed) for index in range(count)]


def holds_flaw(region):
    inside = region.x <= FLAW[0] <= region.x + region.width and region.y <= FLAW[1] <= region.y + region.height
    return inside and region.width * region.height < 0.15


def saved(model, folder):
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}))
    return folder


@pytest.fixture(scope="module")
def embedding(tmp_path_factory):
    torch.manual_seed(0)
    return saved(transformers.Dinov2Model(transformers.Dinov2Config(**TINY)), tmp_path_factory.mktemp("embedding"))


@pytest.fixture(scope="module")
def folder(embedding, tmp_path_factory):
    """A bundle of 30 parts, of which the last is flawed."""
    folder = tmp_path_factory.mktemp("inspection")
    images = write_folder(folder / "images", [*parts(29), part(29, flawed=True)])
    api.fit(images, "inspection", embedding=embedding, patches=60, **QUICK).save(folder / "bundle")
    return folder


@pytest.fixture(scope="module")
def inspector(folder):
    return api.Monitor.load(folder / "bundle", device="cpu")


def test_flaws_are_flagged_with_their_region_and_good_parts_pass(inspector):
    good, flawed = inspector.score(parts(40, 100)), inspector.score(parts(5, 200, flawed=True))
    assert sum(verdict.is_ood for verdict in good) <= 2
    assert all(verdict.region is None for verdict in good if not verdict.is_ood)
    assert all(verdict.is_ood and holds_flaw(verdict.region) for verdict in flawed)


def test_a_defect_among_the_fitted_images_is_left_out_and_named(inspector, folder):
    suspect = str(folder / "images/0029.png")
    assert inspector.bundle.report.cross_fitted == {"fitted": 29, "calibrated": 29, "suspects": [suspect]}
    assert inspector.score(suspect)[0].is_ood
    assert f"and fit again:\n  {suspect}\n" in (summary := bundle_summary(inspector.bundle.describe()))
    assert "0 copies, 1 suspect, 0 not needed" in summary


def test_a_rate_finer_than_the_images_prove_is_called_an_estimate(inspector):
    described = inspector.bundle.describe()
    assert "1% set, as an estimate" in bundle_summary(described)
    assert described["true_rate_range"][0] < 0.01 < described["true_rate_range"][1]
    assert "estimate" not in bundle_summary(replace(inspector.bundle, false_alarm_rate=0.05).describe())


def test_its_bundle_has_the_third_format_and_is_stored_again_under_its_id(inspector, folder):
    assert json.loads((folder / "bundle/manifest.json").read_text())["format_version"] == 3
    assert replace(inspector.bundle).model_id == inspector.model_id


def test_eight_images_are_enough_even_for_a_vit_and_seven_are_not(tmp_path):
    torch.manual_seed(0)
    vit = saved(transformers.ViTModel(transformers.ViTConfig(**TINY, intermediate_size=16, patch_size=8)), tmp_path)
    monitor = api.fit(parts(8), "inspection", embedding=vit, patches=60, **QUICK)
    *good, flawed = monitor.score([*parts(40, 50), part(50, flawed=True)])
    assert flawed.is_ood
    assert_agrees_with_torch(monitor, [part(3, True, (90, 300))])
    assert sum(verdict.is_ood for verdict in good) <= 6  # eight images only estimate the rate
    with pytest.raises(api.UsageError, match=r"at least 8 distinct images, and found 7\. Add 1 more"):
        api.fit(parts(7), "inspection", embedding=vit, **QUICK)


def test_a_model_without_patches_and_an_idle_setting_are_refused(tmp_path):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], layer_type="basic")
    with pytest.raises(api.UsageError, match="choose a DINOv2 or a ViT"):
        api.fit(parts(8), "inspection", embedding=saved(transformers.ResNetModel(config), tmp_path))
    with pytest.raises(api.UsageError, match=r"patches would have no effect.*'inspection'"):
        api.fit(parts(8), patches=100)


@pytest.fixture(scope="module")
def engines(inspector, embedding):
    semantic = api.fit(parts(8), "semantic", embedding=embedding, embedding_size=112, **QUICK)
    return {"patches": semantic, "elbo": api.fit(parts(40), "elbo", independent=True, **QUICK)}


@pytest.mark.parametrize("view", ["defects", "spots", "path", "patches", "elbo"])
def test_each_view_that_draws_a_map_is_hottest_at_the_flaw(inspector, engines, view):
    monitor = engines.get(view, inspector)
    pixels = np.array([monitor.bundle.preprocessing.pixels(part(77, flawed)) for flawed in (False, True)])
    cool, hot = monitor.engine.heat_maps(pixels, view)
    y, x = np.unravel_index(spread_heat(hot, (WIDTH, HEIGHT)).argmax(), (HEIGHT, WIDTH))
    assert (x / WIDTH, y / HEIGHT) == pytest.approx(FLAW, abs=0.1)
    assert hot.max() > max(0.6, 2 * cool.max())


def test_alerts_and_rows_carry_the_region_and_replay_beside_rows_without_it(inspector, folder, tmp_path):
    images = [encode(part(300)), encode(part(301, flawed=True)), encode(Image.new("L", (WIDTH, HEIGHT)))]
    outputs = outputs_for(inspector, images, thumbnails=True)
    flawed, blank = (parse_notice(output.value) for output in outputs if output.topic == "t.alerts")
    (rows,) = (decode_message("features", output.value) for output in outputs if output.topic == "t.features")
    assert holds_flaw(flawed.region)
    assert rows["region"].to_pylist() == [None, to_stored(flawed.region), None]
    assert not {"region", "heat_map"} & blank.message.keys()
    heat = Image.open(io.BytesIO(base64.b64decode(flawed.message["heat_map"].partition(",")[2]))).convert("L")
    assert (heat.size, heat.getpixel((5, 90))) == ((WIDTH, HEIGHT), 0)
    assert heat.getpixel((int(FLAW[0] * WIDTH), int(FLAW[1] * HEIGHT))) > 150
    assert api.replay(folder / "bundle", store(tmp_path / "log", outputs)).verified


def test_score_prints_the_region_and_explain_maps_only_a_flagged_image(inspector, folder, cli, tmp_path):
    images = write_folder(tmp_path / "images", [part(400), part(401, flawed=True, size=(320, 192), radius=14)])
    good, flawed = map(json.loads, cli("score", folder / "bundle", images).out.splitlines())
    assert "region" not in good
    assert holds_flaw(Region(**flawed["region"]))
    assert api.explain(inspector, images, 0).heat_map is None
    assert api.explain(inspector, images, 1).heat_map.shape == (192, 320)


@pytest.mark.parametrize("size", [(512, 512), (280, 704), (1600, 1250), (16_000, 100), (1, 5000), (1, 1)])
def test_a_grid_keeps_the_aspect_ratio_within_its_budget(size):
    rows, columns = grid_for(*size, patches := patches_for(size[0] * size[1]))
    assert 0.85 * patches <= rows * columns <= patches
    if min(size) > 1:
        assert columns / rows == pytest.approx(size[0] / size[1], rel=0.25)


def test_a_large_frame_is_tiled_at_a_scale_that_keeps_ten_pixels_and_their_place(inspector):
    size = (2000, 1000)
    preprocessing = replace(inspector.bundle.preprocessing, patches=patches_for(2_000_000))
    pixels = torch.tensor(np.array([preprocessing.pixels(part(0, flawed, size, radius=5)) for flawed in (False, True)]))
    extractor = Extractor(preprocessing, *inspector.bundle.networks[1:])
    _, patches, flaws, ((rows, columns), _) = extractor.inputs(pixels).tokens()
    assert columns > LONGEST_TILE
    assert 24 * columns / size[0] == pytest.approx(0.5, abs=0.02)
    assert patches[0, 0, : rows * columns].norm(dim=1).min() > 0
    for change in (patches[0, 0] - patches[0, 1], (flaws[0] - flaws[1])[:, None]):
        row, column = divmod(int(change.norm(dim=1).argmax()), columns)
        assert ((column + 0.5) / columns, (row + 0.5) / rows) == pytest.approx(FLAW, abs=0.02)


def rough(seed, cracked=False):
    grain = np.random.default_rng(seed).normal(150, 25, (HEIGHT // 2, WIDTH // 2)).clip(0, 255).astype(np.uint8)
    picture = Image.fromarray(grain).resize((WIDTH + 8, HEIGHT), Image.Resampling.BICUBIC)
    if cracked:
        ImageDraw.Draw(picture).line([(30, 20 + seed % 40), (70, 45), (110, 40)], fill=70, width=2)
    return np.asarray(picture.convert("RGB"))


def test_the_flaw_network_learns_to_tell_a_crack_from_the_grain():
    network = train_flaw_network([rough(seed) for seed in range(8)], 100, 0, torch.device("cpu"))
    sound, cracked = (
        [patch_odds([network], torch.tensor(rough(seed, cracked))).max() for seed in range(50, 70)]
        for cracked in (False, True)
    )
    assert np.greater.outer(cracked, sound).mean() > 0.95


def test_no_image_calibrates_with_the_odds_of_a_network_that_was_trained_on_it(embedding, monkeypatch):
    class Memorising(FlawNetwork):
        def forward(self, pictures):
            is_seen = pictures.byte().numpy().tobytes() in self.seen
            return torch.full_like(super().forward(pictures), 0 if is_seen else np.log(3))

    def train(pictures, *settings):
        network = Memorising().eval().requires_grad_(False)
        network.seen = {picture.tobytes() for picture in pictures}
        assert len(network.seen) == 4
        return network

    monkeypatch.setattr("lpath_stream.features.flaws.cross_fitting.train_flaw_network", train)
    scorer = api.fit(parts(8), "inspection", embedding=embedding, patches=28, **QUICK).bundle.scorer
    assert np.exp(scorer.calibration_rows.rows[:, scorer.statistics.index("log_flaw_odds")]) == pytest.approx(10)


def test_the_memory_is_bounded_keeps_rare_patches_and_judges_each_image_by_the_others(monkeypatch):
    monkeypatch.setattr(patch_distances, "MEMORY_SIZE", 64)
    vectors = 1 + 0.01 * torch.randn(40, 100, 8, generator=torch.Generator().manual_seed(0))
    vectors[:, 0, 1] = -3  # rare, but in every image
    vectors[7, 5:8, 2] = -3  # in one image alone
    vectors = torch.nn.functional.normalize(vectors, dim=2)
    vectors[:, 90:] = 0
    memory = patch_distances.PatchMemory()
    unseen = memory.cross_fit(vectors, torch.arange(40) % 10)
    assert memory.bank.norm(dim=1).tolist() == pytest.approx([1] * 64)
    assert (unseen > -2).nonzero().tolist() == [[7]]
    assert memory(vectors).max() < -2


def test_a_region_is_the_area_round_the_peak_and_a_flat_map_has_none():
    heat = np.zeros((10, 20), np.float32)
    assert hottest_region(heat) is None
    heat[2:4, 10:15], heat[3, 11], heat[8, 1] = 0.9, 1, 0.95
    assert hottest_region(heat) == Region(0.5, 0.2, 0.25, 0.2)


def test_fit_names_the_profile_that_sees_what_the_bundle_misses(inspector):
    def advice(bundle, fault, caught, likeness=None):
        described = bundle.describe() | {"blind_spot": None}
        described["fit"]["faults"] = {fault: {"tried": 10, "caught": caught}}
        described["fit"] |= {"likeness": likeness} if likeness else {}
        return " ".join(advice_for(described))

    default, paper = (api.Bundle.load(FORMAT_1 / "bundles" / name) for name in ("default", "paper-1m"))
    assert "--profile inspection" in advice(default, "scratch", 2, likeness=0.9)
    assert advice(default, "scratch", 2, likeness=0.3) == ""  # as of photos
    assert "misses blur. --profile default" in advice(paper, "blur", 2)
    assert advice(default, "scratch", 9, likeness=0.9) == advice(inspector.bundle, "scratch", 2) == ""


@pytest.mark.parametrize("size", [(WIDTH, HEIGHT), (90, 300), (2000, 60)])  # the last takes several tiles
def test_without_torch_it_gives_the_same_rows_and_maps_for_any_shape(inspector, size):
    assert_agrees_with_torch(inspector, [part(3, True, size)])


def test_its_graphs_hold_no_copy_of_the_weights(inspector):
    weights = inspector.bundle.weights
    inputs = {one.name for one in onnx.load_from_string(weights["graph.rows"].tobytes()).graph.input}
    assert {"log_grain_gap.bank", "log_part_gap.bank"} <= inputs & set(weights)
