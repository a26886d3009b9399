from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from lpath_stream import fit
from lpath_stream.features.config import NetworkConfig
from lpath_stream.features.vae.axes import Axes
from lpath_stream.features.vae.building import TrainingData, untrained_vae, vae_of, with_chosen_latent
from lpath_stream.features.vae.network import to_images
from lpath_stream.features.vae.objectives import divergence
from lpath_stream.features.vae.training import Trainer, train
from lpath_stream.features.weights import load_weights
from tests.pictures import normal_images, static_images

GREY = NetworkConfig(channels=1, width=2, latent=52).with_linear_path()


def data_of(images):
    return TrainingData(images.__getitem__, np.arange(20, len(images)), np.arange(20))


def test_the_axes_are_orthonormal_and_hold_nearly_as_much_as_the_true_principal_ones():
    images, axes = to_images(torch.tensor(normal_images(800))), Axes()
    axes.fit(lambda: images.split(256), 20)
    patterns = (axes.restore(torch.eye(20)) - axes.mean).flatten(1)
    best = torch.linalg.svdvals((images - axes.mean).flatten(1))[:20].square().sum() / len(images)

    torch.testing.assert_close(patterns @ patterns.T, torch.eye(20), atol=1e-4, rtol=0)
    torch.testing.assert_close(axes.project(images).square().mean(dim=0), axes.variances, atol=0, rtol=1e-3)
    assert 0.99 * best < axes.variances.sum() < 1.001 * best


@torch.no_grad()
def test_the_untrained_networks_elbo_is_the_likelihood_of_probabilistic_pca():
    pictures = normal_images(200)[..., :1]
    vae, images = untrained_vae(GREY, data_of(pictures)).eval(), to_images(torch.tensor(pictures[:3]))
    centre, noise = vae.decode(torch.zeros(1, GREY.latent)), float(vae.noise)
    loadings = (vae.decode(torch.eye(GREY.latent)) - centre).flatten(1).double()
    mean, log_variance = vae.encode(images)
    squares = (images - vae.decode(mean)).square().sum(dim=(1, 2, 3))
    squares = squares + log_variance.exp().double() @ loadings.square().sum(dim=1)
    elbo = -(squares / noise + 1024 * np.log(2 * np.pi * noise)) / 2 - divergence(mean, log_variance)
    gaussian = multivariate_normal(centre.flatten(), loadings.T @ loadings + noise * torch.eye(1024))

    np.testing.assert_allclose(elbo, gaussian.logpdf(images.flatten(1)), atol=0.1)


def test_training_improves_on_the_start_and_brings_w_and_s_to_life():
    rng = np.random.default_rng(0)
    grain = rng.normal(size=(276, 32, 32, 1)) * rng.choice((1, 20), (276, 1, 1, 1))
    pictures = (normal_images(276)[..., :1] + grain).clip(0, 255).astype(np.uint8)
    config, data = replace(GREY, width=4, decoder="learned-variance"), data_of(pictures)
    start = Trainer(config, data, 1, seed=0, device=torch.device("cpu")).validate()
    trained, vae, images = train(config, data, 25, 0, "cpu"), vae_of(config), to_images(torch.tensor(pictures[:20]))
    load_weights(vae.eval().requires_grad_(False), trained.weights)
    mean, log_variance = vae.encode(images)

    assert min(trained.validation_losses) < start - 0.05
    for vector in (log_variance[:, : config.linear_latent], vae.misfit(images, mean)[1].flatten(1)):
        assert np.corrcoef(vector.mean(dim=1), grain[:20].std(axis=(1, 2, 3)))[0, 1] > 0.7


def test_the_start_is_kept_where_training_does_not_beat_it():
    assert train(GREY, data_of(normal_images(60)[..., :1]), 1, 0, "cpu").best_epoch == 0


def test_the_latent_size_follows_the_images_and_leaves_a_residual():
    ramps = np.linspace(0, 1, 32)[:, None, None] * np.random.default_rng(0).uniform(0, 255, (80, 1, 1, 1))
    sets = (np.broadcast_to(ramps, (80, 32, 32, 1)).round().astype(np.uint8), static_images(80)[..., :1])
    assert [with_chosen_latent(GREY, data_of(images)).linear_latent for images in sets] == [1, 1024 // 3]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"latent": 32}, (32, None, "learned-variance")),
        ({"latent": 5000}, (1056, 1024, "learned-variance")),
        ({"latent": 40, "decoder_sigma": 0.1}, (40, 8, "gaussian")),
        ({"decoder": "categorical"}, (100, None, "categorical")),
    ],
    ids=str,
)
def test_settings_of_the_first_release_choose_a_network(settings, expected):
    monitor = fit(normal_images(40)[..., 0], "paper-1m", epochs=1, width=2, **settings)
    network = monitor.bundle.features.network
    assert (network.latent, network.linear_latent, network.decoder) == expected
    assert np.isfinite(monitor.score(static_images(1))[0].score)
