import numpy as np
import pytest
from scipy.stats import norm

from benchmarks.figures import figure
from benchmarks.gpu_check.feature_pass import faults_of
from benchmarks.gpu_check.inputs import SMALL
from benchmarks.gpu_check.pipeline import COLUMNS, measure_pipeline
from benchmarks.paper import networks as paper_networks
from benchmarks.paper.networks import Network, Networks
from benchmarks.paper.scores import Score
from benchmarks.sets import Sets
from tests.pictures import encode, normal_images, static_images


def test_the_intervals_cover_the_true_figures_about_as_often_as_they_say():
    rng = np.random.default_rng(0)
    truths = (norm.cdf(2 / np.sqrt(2)), norm.sf(norm.isf(0.01) - 2))
    found = [figure(rng.normal(size=500), rng.normal(2, size=500)) for _ in range(100)]
    for estimates, truth in zip(zip(*found, strict=True), truths, strict=True):
        assert 85 <= sum(low <= truth <= high for _, low, high in estimates) < 100


def test_the_paper_benchmark_trains_a_network_once_and_goes_on_from_it(tmp_path, monkeypatch):
    splits = {"cifar10/train": normal_images(200), "cifar10/test": normal_images(50, 1), "svhn/test": static_images(50)}
    for split, images in splits.items():
        (tmp_path / split).mkdir(parents=True)
        np.save(tmp_path / split / "images.npy", images)
    for name in ("networks.TUNING", "networks.VALIDATION", "statistics.TUNING", "statistics.VALIDATION"):
        monkeypatch.setattr(f"benchmarks.paper.{name}", 20)
    networks = Networks(Sets(tmp_path, tmp_path), tmp_path / "cache", "cpu")
    network = Network("cifar10", latent=4, epochs=2, width=2)
    networks.trained(network)
    monkeypatch.delattr(paper_networks, "train")

    assert Score(network, detector="mahalanobis").figure(networks, "svhn").auroc.value == 1
    assert Score(network).figure(networks, "hflip").auroc.value == pytest.approx(0.5, abs=0.15)
    assert networks.cpu_minutes(network) > 0


def test_the_gpu_check_times_every_stage_of_the_workers_pipeline(monitor, tmp_path):
    cells = measure_pipeline(monitor, list(map(encode, normal_images(64, seed=1))), 1, 0, tmp_path)
    assert len(cells) == len(COLUMNS)
    assert "0" not in cells


def test_the_gpu_check_tells_a_wrong_engine_from_a_right_one(monitor, monkeypatch):
    files, rows = SMALL.files(4, seed=0), monitor.engine.rows
    assert faults_of(monitor, files) == []
    monkeypatch.setattr(monitor.engine, "rows", lambda pixels: rows(pixels) * np.float32(1.01))
    assert "differs from the CPU's" in faults_of(monitor, files)[0]
