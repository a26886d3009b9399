from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics.pairwise import rbf_kernel
from torch.distributions import Categorical, Normal, kl_divergence

from lpath_stream.features.config import NetworkConfig
from lpath_stream.features.vae.building import TrainingData
from lpath_stream.features.vae.likelihoods import LIKELIHOODS
from lpath_stream.features.vae.objectives import latent_penalty
from lpath_stream.features.vae.training import Plateau, Trainer, default_epochs, train
from lpath_stream.features.weights import load_weights
from tests.devices import GPUS
from tests.pictures import normal_images

TINY = NetworkConfig(width=4, latent=4)


def random_tensor(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def test_the_four_objectives_are_the_papers():
    mean, log_variance, draws = (random_tensor(20, 6, seed=seed) for seed in range(3))
    standard = kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1)).sum(dim=1).mean().item()
    lengths = mean.square().sum(dim=1)
    typical = standard + ((lengths - 6).abs() - lengths).mean().item() / 2
    signs = np.repeat([1, -1], 20) / 20
    mmd = signs @ rbf_kernel(torch.cat([mean, draws]), gamma=1 / 12) @ signs
    expected = {"standard": standard, "typical": typical, "mmd": standard + mmd, "typical+mmd": typical + mmd}
    found = {name: latent_penalty(name, mean, log_variance, draws).item() for name in expected}
    assert found == pytest.approx(expected, abs=1e-4)


def test_the_categorical_decoder_gives_the_expected_pixel_and_its_log_likelihood():
    output, classes = 3 * random_tensor(2, 3 * 256, 4, 5), torch.arange(120).view(2, 3, 4, 5) * 2
    pixel = Categorical(logits=output.view(2, 3, 256, 4, 5).permute(0, 1, 3, 4, 2))
    decoder = LIKELIHOODS["categorical"]
    torch.testing.assert_close(decoder.mean(output), pixel.probs @ (torch.arange(256) / 255))
    torch.testing.assert_close(decoder.errors(output, classes / 255), -pixel.log_prob(classes).mean(dim=(1, 2, 3)))


def test_the_learned_variance_gives_a_gaussians_log_likelihood():
    output, images = random_tensor(2, 6, 4, 5), random_tensor(2, 3, 4, 5, seed=1).sigmoid()
    decoder = LIKELIHOODS["learned-variance"]
    expected = -Normal(decoder.mean(output), decoder.log_sigma(output).exp()).log_prob(images).mean(dim=(1, 2, 3))
    torch.testing.assert_close(decoder.errors(output, images) + float(np.log(2 * np.pi)) / 2, expected)


@pytest.mark.parametrize(("size", "most_images"), [(32, 640_000), (64, 320_000), (128, 102_400)])
@pytest.mark.parametrize("steps", [1, 40, 782])
def test_the_default_training_is_bounded_whatever_the_number_of_images(size, most_images, steps):
    assert 64_000 <= default_epochs(steps, NetworkConfig(size=size)) * steps * 64 <= most_images


def test_a_plateau_slows_down_twice_and_then_stops():
    plateau = Plateau(patience=2)
    advice = [plateau.advise(loss) for loss in [3, 2, 2, 1.999, 1, 1, 1, 1, 1]]
    assert advice == ["go on"] * 3 + ["slow down"] + ["go on"] * 2 + ["slow down", "go on", "stop"]


@pytest.mark.parametrize("device", ["cpu", *GPUS])
@pytest.mark.parametrize("change", [{}, {"decoder": "learned-variance"}, {"objective": "typical+mmd"}], ids=str)
def test_training_lowers_the_validation_loss(device, change):
    data = TrainingData(normal_images(200).__getitem__, np.arange(180), np.arange(180, 200))
    losses = train(replace(TINY, **change), data, max_epochs=20, seed=0, device=device).validation_losses
    assert losses[-1] < losses[0] - 0.1


def test_training_stops_by_itself_and_keeps_its_best_checkpoint():
    # Validation images that are nothing like the training ones get worse as training goes on.
    images = np.concatenate([normal_images(32) // 4, 255 - normal_images(8) // 4])
    data = TrainingData(lambda indices: images[indices], np.arange(32), np.arange(32, 40))
    trained = train(TINY, data, max_epochs=2000, seed=0, device="cpu")
    checker = Trainer(TINY, data, 1, seed=0, device=torch.device("cpu"))
    load_weights(checker.vae, trained.weights)

    assert trained.stopped_early
    assert trained.best_epoch < len(trained.validation_losses) < 2000
    assert checker.validate() == pytest.approx(min(trained.validation_losses), abs=1e-6)
    assert min(trained.validation_losses) < trained.validation_losses[-1] - 0.01
