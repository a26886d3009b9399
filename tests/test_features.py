import numpy as np
import pytest
import torch

from lpath_stream import UsageError
from lpath_stream.features.catalog import catalog
from lpath_stream.features.config import NetworkConfig
from lpath_stream.features.devices import full_precision
from lpath_stream.features.engine import Engine, fold_batch_norm
from lpath_stream.features.statistics import feature_rows
from lpath_stream.features.stopping import Plateau
from lpath_stream.features.training import Trainer, TrainingData, train
from lpath_stream.features.vae import VAE
from tests.pictures import normal_images, static_images

PIXELS = np.concatenate([normal_images(70, seed=1), static_images(5), np.zeros((1, 32, 32, 3), np.uint8)])
TINY = NetworkConfig(width=4, latent=4)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
needs_mps = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs an Apple GPU")
GPUS = [pytest.param("cuda", marks=needs_cuda), pytest.param("mps", marks=needs_mps)]


@pytest.fixture(scope="module")
def plain_vae(monitor):
    vae = VAE(monitor.bundle.network).eval().requires_grad_(False)
    vae.load_weights(monitor.bundle.weights)
    return vae


def engine_of(monitor, device):
    return Engine(monitor.bundle.network, monitor.bundle.weights, device)


@pytest.mark.parametrize("device", ["cpu", *GPUS])
@pytest.mark.parametrize("count", [1, 5, 76, 1100])
def test_the_tuned_pass_agrees_with_the_plain_network(monitor, plain_vae, device, count):
    expected = feature_rows(plain_vae, monitor.bundle.network, torch.tensor(PIXELS)).numpy()
    chosen = np.arange(count) % len(PIXELS)
    np.testing.assert_allclose(engine_of(monitor, device).rows(PIXELS[chosen]), expected[chosen], atol=1e-4)


@needs_cuda
def test_cuda_graphs_are_used_and_leave_nothing_from_the_batch_before(monitor):
    engine = engine_of(monitor, "cuda")
    first = engine.rows(PIXELS[:3])
    engine.rows(static_images(8))
    assert engine.uses_cuda_graphs
    np.testing.assert_allclose(engine.rows(PIXELS[:3]), first, atol=1e-6)


def test_full_precision_turns_tf32_off_and_then_restores_the_host_programs_setting():
    backends = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)
    before = [backend.fp32_precision for backend in backends]
    with full_precision():
        assert [backend.fp32_precision for backend in backends] == ["ieee", "ieee"] != before
    assert [backend.fp32_precision for backend in backends] == before


def test_folding_leaves_no_batch_norm(plain_vae):
    for layers in (plain_vae.encoder, plain_vae.decoder):
        assert len(fold_batch_norm(layers)) == len(layers) - 3
        assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in fold_batch_norm(layers))


def test_each_column_is_what_its_name_says(monitor, plain_vae):
    def log_norm(vector, order):
        return np.log(np.mean(np.abs(np.asarray(vector, float)) ** order) ** (1 / order))

    def second_differences(planes):
        return np.diff(np.diff(planes, 2, axis=0), 2, axis=1)

    def halved(planes):
        return (planes[::2, ::2] + planes[1::2, ::2] + planes[::2, 1::2] + planes[1::2, 1::2]) / 4

    image = PIXELS[0] / 255
    x = torch.tensor(image, dtype=torch.float32).permute(2, 0, 1)[None]
    mean, log_variance = plain_vae.encode(x)
    luma, chroma = image @ [0.25, 0.5, 0.25], image[..., [0, 2]] - image[..., [1]]
    path = {"residual": x - plain_vae.decode(mean), "latent_mean": mean, "latent_sigma": (log_variance / 2).exp()}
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

    assert monitor.score(PIXELS[0])[0].statistics == pytest.approx(expected, abs=2e-4)


def test_a_grey_network_gives_a_finite_row_for_a_blank_frame():
    config = NetworkConfig(channels=1, width=4, latent=4)
    rows = Engine(config, VAE(config).weights(), "cpu").rows(np.zeros((2, 32, 32, 1), np.uint8))
    assert rows.shape == (2, len(catalog(1)))
    assert np.isfinite(rows).all()


def test_a_missing_device_is_named_with_those_there_are(monitor):
    with pytest.raises(UsageError, match=r"'cuda:99' is not available.*cpu"):
        engine_of(monitor, "cuda:99")


def test_a_plateau_slows_down_twice_and_then_stops():
    plateau = Plateau(patience=2)
    advice = [plateau.advise(loss) for loss in [3, 2, 2, 1.999, 1, 1, 1, 1, 1]]
    assert advice == ["go on"] * 3 + ["slow down"] + ["go on"] * 2 + ["slow down", "go on", "stop"]


@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_training_lowers_the_validation_loss(device):
    data = TrainingData(normal_images(400).__getitem__, np.arange(360), np.arange(360, 400))
    losses = train(NetworkConfig(width=8, latent=16), data, max_epochs=20, seed=0, device=device).validation_losses
    assert losses[-1] < losses[0] - 0.1


def test_training_stops_by_itself_and_keeps_its_best_checkpoint():
    # Validation images that are nothing like the training ones get worse as training goes on.
    images = np.concatenate([normal_images(32) // 4, 255 - normal_images(8) // 4])
    data = TrainingData(lambda indices: images[indices], np.arange(32), np.arange(32, 40))
    trained = train(TINY, data, max_epochs=2000, seed=0, device="cpu")
    checker = Trainer(TINY, data, seed=0, device=torch.device("cpu"))
    checker.vae.load_weights(trained.weights)

    assert trained.stopped_early
    assert trained.best_epoch < len(trained.validation_losses) < 2000
    assert checker.validation_loss() == pytest.approx(min(trained.validation_losses), abs=1e-6)
    assert min(trained.validation_losses) < trained.validation_losses[-1] - 0.01
