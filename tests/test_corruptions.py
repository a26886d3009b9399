import numpy as np
import pytest
import torch
from PIL import Image
from scipy.fft import dctn

from lpath_stream.features.contrast import CorruptionClassifier, Examples
from lpath_stream.features.corruptions.copies import Copier
from lpath_stream.features.corruptions.families import FAMILIES, damaged, damaged_finely
from lpath_stream.features.fault_classifier import FaultClassifier, FaultMisfit
from lpath_stream.features.groups import faults
from lpath_stream.features.handcrafted import apply_separable, cosines, handcrafted_features
from lpath_stream.inputs.decode import decode
from lpath_stream.inputs.resaving import saver_like
from lpath_stream.model.fitting.plan import Plan
from tests.pictures import encode, normal_images, photo


@pytest.mark.parametrize("shape", [(1, 1, 32, 32), (3, 3, 64, 64)], ids=str)
@pytest.mark.parametrize("corrupt", [*dict.fromkeys(FAMILIES)], ids=lambda corrupt: corrupt.__name__)
def test_every_form_of_corruption_gives_a_picture_with_finite_features(corrupt, shape):
    rng = np.random.default_rng(0)
    planes = torch.tensor(rng.integers(0, 256, shape)).float()
    copies = torch.stack([corrupt(planes, rng).clamp(0, 255) for _ in range(40)])
    assert copies.shape == (40, *shape)
    assert sum(not torch.equal(copy, planes) for copy in copies) > 30
    assert handcrafted_features(copies.flatten(0, 1)).isfinite().all()


@pytest.mark.parametrize("name", faults.CORRUPTIONS)
def test_every_named_fault_changes_a_picture_and_keeps_its_shape(name):
    rng = np.random.default_rng(0)
    planes = torch.tensor(rng.integers(0, 256, (2, 3, 40, 40))).float()
    copies = torch.stack([faults.CORRUPTIONS[name].apply(planes, rng) for _ in range(30)])
    assert copies.shape == (30, *planes.shape)
    assert copies.isfinite().all()
    assert not any(torch.equal(copy, planes) for copy in copies)


@pytest.mark.parametrize(
    ("embedding", "part", "corrupt", "changed"),
    [
        ("none", "picture", damaged, ["picture"]),
        ("a-network", "picture", damaged, ["picture", "large"]),
        ("a-network", "tiles", damaged_finely, ["tiles"]),
    ],
)
def test_a_copy_differs_from_its_original_only_in_the_parts_that_are_learnt_from(embedding, part, corrupt, changed):
    rng, preprocessing = np.random.default_rng(0), Plan.of({"embedding": embedding}).preprocessing()
    pixels = np.array([preprocessing.pixels(photo(rng)) for _ in range(24)])
    originals, copier = pixels.copy(), Copier(preprocessing, [lambda picture: picture], rng)
    before, after = (
        preprocessing.parts(batch)._asdict() for batch in (pixels, getattr(copier, f"with_{part}")(pixels, corrupt))
    )

    assert [name for name in before if not np.array_equal(before[name], after[name])] == changed
    assert np.array_equal(pixels, originals)


def test_corrupted_tiles_are_saved_as_the_sets_files_are():
    rng, preprocessing = np.random.default_rng(0), Plan.of({}).preprocessing()
    copier = Copier(preprocessing, [lambda picture: picture.point(lambda level: 7)], rng)
    assert (
        preprocessing.parts(copier.with_tiles(preprocessing.pixels(photo(rng))[None], damaged_finely)).tiles == 7
    ).all()


def test_the_cosine_transform_is_scipys():
    plane = normal_images(1)[0, ..., 0].astype(np.float32)
    found = apply_separable(torch.tensor(plane), cosines(32, torch.device("cpu")))
    np.testing.assert_allclose(found.T, dctn(plane, norm="ortho"), atol=1e-2)


def examples_of(normal, *copies):
    count, kinds = len(normal), len(copies) + 1
    labels, sources = torch.arange(kinds).repeat_interleave(count), torch.arange(count).repeat(kinds)
    return Examples(torch.cat([normal, *copies]), labels, sources, torch.zeros(len(copies)))


def test_a_contrast_finds_the_corrupted_side_and_judges_its_own_images_as_new_ones():
    normal, copies, new = torch.randn(3, 400, 100, generator=torch.Generator().manual_seed(0))
    shift, contrast = 4 * (torch.arange(100) == 0), CorruptionClassifier()
    odds = contrast.cross_learn(examples_of(normal, copies + shift), torch.arange(400) % 5)

    assert (contrast(new + shift) > 0).float().mean() > 0.85
    assert (contrast(new - shift) > 0).sum() == 0
    assert odds.quantile(0.95) > contrast(normal).quantile(0.95) + 0.3
    assert abs(odds.quantile(0.95) - contrast(new).quantile(0.95)) < 0.6


def test_a_classifier_names_each_fault_and_its_misfit_tells_one_that_it_never_saw():
    normal, new = torch.randn(2, 300, 60, generator=torch.Generator().manual_seed(0))
    first, second, unknown = 8 * torch.eye(60)[:3]
    classifier, misfit = FaultClassifier(direct=1, exact=1), FaultMisfit()
    for learnt in (classifier, misfit):
        learnt.cross_learn(examples_of(normal, normal + first, normal + second), torch.arange(300) % 5)

    assert [classifier(new + shift)[:, 1:].argmax(dim=1).unique().tolist() for shift in (first, second)] == [[0], [1]]
    assert classifier(new + first)[:, 0].min() > classifier(new)[:, 0].quantile(0.99)
    assert (misfit(new + first) > 0).float().mean() < 0.1
    assert (misfit(new + first + 2 * unknown) > 0).all()


def test_a_fault_is_saved_as_its_original_was(tmp_path):
    picture, other = photo(np.random.default_rng(0)), photo(np.random.default_rng(1))
    (path := tmp_path / "a.jpg").write_bytes(encode(picture, "JPEG", quality=30, subsampling=0))
    as_jpeg = decode(encode(other, "JPEG", quality=30, subsampling=0))
    with Image.open(path) as opened:
        assert {saver_like(image)(other).tobytes() for image in (path, path.read_bytes(), opened)} == {
            as_jpeg.tobytes()
        }
    assert saver_like(encode(picture, "WEBP"))(other).tobytes() == decode(encode(other, "WEBP")).tobytes()
    for lossless in (encode(picture), encode(picture, "WEBP", lossless=True), np.asarray(picture), tmp_path / "gone"):
        assert saver_like(lossless)(other) is other
