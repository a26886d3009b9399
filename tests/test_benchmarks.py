import numpy as np
import pytest
from scipy.stats import norm

from benchmarks.detection import Run
from benchmarks.figures import figure
from benchmarks.gpu_check.feature_pass import faults_of
from benchmarks.gpu_check.inputs import SMALL
from benchmarks.gpu_check.pipeline import COLUMNS, measure_pipeline
from benchmarks.gross_faults.faults import KNOWN, LATER
from benchmarks.paper.scores import METHODS
from benchmarks.sets import Sets
from lpath_stream import fit
from tests.pictures import encode, normal_images, static_images


def test_the_intervals_cover_the_true_figures_about_as_often_as_they_say():
    rng = np.random.default_rng(0)
    truths = (norm.cdf(2 / np.sqrt(2)), norm.sf(norm.isf(0.01) - 2))
    found = [figure(rng.normal(size=500), rng.normal(2, size=500)) for _ in range(100)]
    for estimates, truth in zip(zip(*found, strict=True), truths, strict=True):
        assert 85 <= sum(low <= truth <= high for _, low, high in estimates) < 100


def test_the_paper_benchmark_takes_the_very_network_that_the_papers_profiles_train(tmp_path):
    splits = {"cifar10/train": normal_images(60), "cifar10/test": normal_images(50, 1), "svhn/test": static_images(50)}
    for split, images in splits.items():
        (tmp_path / split).mkdir(parents=True)
        np.save(tmp_path / split / "images.npy", images)
    run = Run(Sets(tmp_path, tmp_path), tmp_path / "cache", "cpu", "paper-1m")
    one, two = (fit(splits["cifar10/train"], name, epochs=2, device="cpu") for name in ("paper-1m", "paper-2m"))
    one.save(run.bundle_path("cifar10"))
    taken, expected = (monitor.score(static_images(1))[0].statistics for monitor in (one, two))
    of_latents = [name for name in expected if "latent" in name]

    assert len(of_latents) == 4
    assert [taken[name] for name in of_latents] == pytest.approx([expected[name] for name in of_latents], abs=1e-5)
    assert two.bundle.features.networks["residual"].decoder == "gaussian"
    assert {score.auroc(run, "cifar10", "svhn") for score in METHODS.values()} == {1}
    assert METHODS["1M-COPOD"].auroc(run, "cifar10", "hflip") == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("name", [*KNOWN, *LATER])
def test_gross_faults_are_flagged(monitor, name):
    rng, fault = np.random.default_rng(0), (KNOWN | LATER)[name]
    faulty = [fault(image, rng).clip(0, 255).astype(np.uint8) for image in normal_images(20, seed=3)]
    least = 10 if name == "YCbCr read as RGB" else 17  # these images have random colours, which often stay plausible
    assert sum(verdict.is_ood for verdict in monitor.score(faulty)) >= least


def test_the_gpu_check_times_every_stage_of_the_workers_pipeline(monitor, tmp_path):
    cells = measure_pipeline(monitor, list(map(encode, normal_images(64, seed=1))), 1, 0, tmp_path)
    assert len(cells) == len(COLUMNS)
    assert "0" not in cells


def test_the_gpu_check_tells_a_wrong_engine_from_a_right_one(monitor, monkeypatch):
    files, rows = SMALL.files(4, seed=0), monitor.engine.rows
    assert faults_of(monitor, files) == []
    monkeypatch.setattr(monitor.engine, "rows", lambda pixels: rows(pixels) * np.float32(1.01))
    assert "differs from the CPU's" in faults_of(monitor, files)[0]
