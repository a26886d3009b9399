from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.covariance import ShrunkCovariance
from sklearn.metrics.pairwise import cosine_distances

from lpath_stream import LPathError, Monitor, UsageError, fit
from lpath_stream.features.devices import full_precision
from lpath_stream.features.distances import MahalanobisDistance, NearestDistance
from lpath_stream.features.engines.torch_engine import TorchEngine
from lpath_stream.features.engines.tuning import fold_batch_norm
from lpath_stream.features.extractor import Extractor
from lpath_stream.features.groups import native
from lpath_stream.model.probes import TOLERANCE
from tests.devices import GPUS, needs_cuda
from tests.pictures import normal_images, static_images

IMAGES = np.concatenate([normal_images(70, seed=1), static_images(5), np.zeros((1, 32, 32, 3), np.uint8)])
PIXELS = np.tile(IMAGES.reshape(len(IMAGES), -1), 2)  # the VAE's input, and the pretrained network's


def plain(monitor):
    return Extractor(monitor.bundle.preprocessing, monitor.bundle.features, monitor.bundle.weights)


def engine_of(monitor, device):
    return TorchEngine(monitor.bundle.preprocessing, monitor.bundle.features, monitor.bundle.weights, device)


def log_norm(vector, order):
    return np.log(np.mean(np.abs(np.asarray(vector, float)) ** order) ** (1 / order))


@pytest.fixture(scope="module")
def plain_vae(monitor):
    return plain(monitor).vaes["main"]


@pytest.mark.parametrize("device", ["cpu", *GPUS])
@pytest.mark.parametrize("count", [1, 5, 76, 1100])
def test_the_tuned_pass_agrees_with_the_plain_network(monitor, device, count):
    expected = plain(monitor)(torch.tensor(PIXELS)).numpy()
    chosen = np.arange(count) % len(PIXELS)
    np.testing.assert_allclose(engine_of(monitor, device).rows(PIXELS[chosen]), expected[chosen], atol=TOLERANCE)


@needs_cuda
def test_cuda_graphs_are_used_and_leave_nothing_from_the_batch_before(monitor):
    engine = engine_of(monitor, "cuda")
    first = engine.rows(PIXELS[:3])
    engine.rows(PIXELS[-8:])
    assert engine.uses_cuda_graphs
    np.testing.assert_allclose(engine.rows(PIXELS[:3]), first, atol=1e-6)


def test_full_precision_turns_tf32_off_and_then_restores_the_host_programs_setting():
    backends = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)
    before = [backend.fp32_precision for backend in backends]
    with full_precision():
        assert [backend.fp32_precision for backend in backends] == ["ieee", "ieee"] != before
    assert [backend.fp32_precision for backend in backends] == before


def test_folding_merges_each_batch_norm_that_follows_a_convolution(plain_vae):
    assert len(fold_batch_norm(plain_vae.encoder)) == len(plain_vae.encoder) - 3
    assert len(fold_batch_norm(plain_vae.decoder)) == len(plain_vae.decoder) - 1


def test_each_column_is_what_its_name_says(monitor, plain_vae):
    def second_differences(planes):
        return np.diff(np.diff(planes, 2, axis=0), 2, axis=1)

    def halved(planes):
        return (planes[::2, ::2] + planes[1::2, ::2] + planes[::2, 1::2] + planes[1::2, 1::2]) / 4

    image = IMAGES[0] / 255
    x = torch.tensor(image, dtype=torch.float32).permute(2, 0, 1)[None]
    mean, log_variance = plain_vae.encode(x)
    luma, chroma = image @ [0.25, 0.5, 0.25], image[..., [0, 2]] - image[..., [1]]
    centres, spreads = plain_vae.decode(mean).chunk(2, dim=1)
    path = {
        "residual": x - centres,
        "decoder_sigma": 255 ** (spreads.sigmoid() - 1),
        "latent_mean": mean,
        "latent_sigma": (log_variance / 2).exp(),
    }
    bands = {"fine_detail": luma, "medium_detail": halved(luma), "coarse_detail": halved(halved(luma))}
    bands |= {"fine_chroma": chroma, "medium_chroma": halved(chroma)}
    expected = {}
    for name, vector in path.items():
        expected |= {f"log_{name}_lp": log_norm(vector.numpy(), 0.5), f"log_{name}_lq": log_norm(vector.numpy(), 8)}
    for name, planes in bands.items():
        band = second_differences(planes)
        expected |= {f"log_{name}_lp": log_norm(band, 0.5), f"log_{name}_l2": log_norm(band, 2)}
    for index, colour in enumerate(["red", "green", "blue"]):
        expected |= {f"mean_{colour}": image[..., index].mean(), f"spread_{colour}": image[..., index].std()}

    with_detail = Monitor.load(Path(__file__).parent / "fixtures/format-2/bundles/small-images")
    found = with_detail.score(IMAGES[0])[0].statistics | monitor.score(IMAGES[0])[0].statistics
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=2e-4)


def test_two_models_give_u_and_s_from_the_small_one_and_v_and_w_from_the_large_one():
    monitor = fit(normal_images(60), "paper-2m", epochs=1, width=4, latent=50, decoder="learned-variance", norms="l2")
    large, small = plain(monitor).vaes.values()
    x = torch.tensor(IMAGES[:1] / 255, dtype=torch.float32).permute(0, 3, 1, 2)
    mean, log_variance = large.encode(x)
    output = small.decode(small.encode(x)[0])
    vectors = {
        "residual": x - output[:, :3].sigmoid(),
        "latent_mean": mean,
        "latent_sigma": (log_variance / 2).exp(),
        "decoder_sigma": 255 ** (output[:, 3:].sigmoid() - 1),
    }
    expected = {f"log_{name}_l2": log_norm(vector.numpy(), 2) for name, vector in vectors.items()}
    found = monitor.score(IMAGES[0])[0].statistics

    assert (mean.shape[1], small.encode(x)[0].shape[1]) == (50, 2)
    assert monitor.bundle.scorer.views[0].spec.statistics == list(expected)
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=2e-4)


def test_the_elbo_is_that_of_torchs_distributions():
    monitor = fit(normal_images(60), "elbo", epochs=1, width=4, latent=5, decoder_sigma=0.1)
    extractor, normal = plain(monitor), torch.distributions.Normal
    x = torch.tensor(IMAGES[68:72] / 255, dtype=torch.float32).permute(0, 3, 1, 2)
    mean, log_variance = extractor.vaes["main"].encode(x)
    posterior = normal(mean, (log_variance / 2).exp())
    decoded = extractor.vaes["main"].decode(mean + extractor.draw * posterior.scale).sigmoid()
    divergence = torch.distributions.kl_divergence(posterior, normal(0, 1)).sum(dim=1)
    expected = (divergence - normal(decoded, 0.1).log_prob(x).sum(dim=(1, 2, 3))).numpy() / 3072
    found = np.array([verdict.statistics["negative_elbo"] for verdict in monitor.score(IMAGES[68:72])])

    np.testing.assert_allclose(found + (1 + np.log(2 * np.pi)) / 2, expected, atol=2e-3)


def test_the_distances_match_scikit_learns():
    rng = np.random.default_rng(0)
    known, new = (torch.tensor(rng.normal(size=(n, 8)) * np.arange(1, 9), dtype=torch.float32) for n in (2000, 200))
    mahalanobis, nearest = MahalanobisDistance(), NearestDistance(most=2000)
    mahalanobis.fit(known)
    nearest.fit(known)
    squares = ShrunkCovariance(shrinkage=0.1).fit(known).mahalanobis(new) / 8
    gaps = 2 * cosine_distances(new, known).min(axis=1)

    np.testing.assert_allclose(mahalanobis(new), np.log(squares + 1e-3) / 2, atol=1e-3)
    np.testing.assert_allclose(nearest(new), np.log(gaps + 1e-3) / 2, atol=1e-3)
    assert nearest(new[None]).item() == pytest.approx(np.log(np.sort(gaps)[-2:].mean() + 1e-3) / 2, abs=1e-3)


def test_blockiness_rises_only_for_steps_on_jpegs_grid():
    def blockiness(step_at):
        tiles = (torch.arange(16) >= step_at).float().expand(1, 16, 16, 16) * 50
        return native.measure(SimpleNamespace(parts=SimpleNamespace(tiles=tiles)))["log_blockiness"].item()

    assert blockiness(8) > 2
    assert blockiness(7) < 0
    assert blockiness(0) == pytest.approx(0, abs=1e-6)


def test_a_missing_device_is_named_with_those_there_are(monitor):
    with pytest.raises(UsageError, match=r"'cuda:99' is not available.*cpu"):
        engine_of(monitor, "cuda:99")


def test_running_out_of_memory_halves_the_batch_and_changes_no_verdict(monitor, monkeypatch):
    monitor = Monitor(monitor.bundle, engine=engine_of(monitor, "cpu"))
    images, forward, sizes = normal_images(50), Extractor.forward, []

    def with_room_for(most):
        def cramped(self, pixels):
            sizes.append(len(pixels))
            if len(pixels) > most:
                raise torch.OutOfMemoryError
            return forward(self, pixels)

        monkeypatch.setattr(Extractor, "forward", cramped)

    expected = [verdict.score for verdict in monitor.score(images)]
    with_room_for(20)
    assert [verdict.score for verdict in monitor.score(images)] == pytest.approx(expected, rel=1e-3)
    assert sizes == [32, 16, 16, 16, 2]
    with_room_for(0)
    with pytest.raises(LPathError, match="no memory for even one image"):
        monitor.score(images)
