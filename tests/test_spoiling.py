import numpy as np
import pytest
import torch
from PIL import Image
from scipy.fft import dctn

from lpath_stream.features.contrast import Contrast, Spoilt
from lpath_stream.features.spoiling.copies import Copier
from lpath_stream.features.spoiling.families import FAMILIES, damaged, damaged_finely, turned
from lpath_stream.features.traits import both_ways, cosines, traits_of
from lpath_stream.images.decode import decode
from lpath_stream.images.resaving import saver_like
from lpath_stream.model.fitting.plan import Plan
from tests.pictures import encode, normal_images, photo


@pytest.mark.parametrize("shape", [(1, 1, 32, 32), (3, 3, 64, 64)], ids=str)
@pytest.mark.parametrize("spoil", [*dict.fromkeys(FAMILIES), turned], ids=lambda spoil: spoil.__name__)
def test_every_form_of_spoiling_gives_a_picture_with_finite_traits(spoil, shape):
    rng = np.random.default_rng(0)
    planes = torch.tensor(rng.integers(0, 256, shape)).float()
    copies = torch.stack([spoil(planes, rng).clamp(0, 255) for _ in range(40)])
    assert copies.shape == (40, *shape)
    assert sum(not torch.equal(copy, planes) for copy in copies) > 30
    assert traits_of(copies.flatten(0, 1)).isfinite().all()


@pytest.mark.parametrize(("part", "spoil"), [("picture", damaged), ("tiles", damaged_finely)])
def test_a_copy_differs_from_its_original_in_one_part_alone(part, spoil):
    rng, recipe = np.random.default_rng(0), Plan.of({}).recipe(has_large_images=True)
    pixels = np.array([recipe.pixels(photo(rng)) for _ in range(24)])
    originals, copier = pixels.copy(), Copier(recipe, [lambda picture: picture], rng)
    before, after = (
        recipe.parts(batch)._asdict() for batch in (pixels, getattr(copier, f"with_{part}")(pixels, spoil))
    )

    assert [name for name in before if not np.array_equal(before[name], after[name])] == [part]
    assert np.array_equal(pixels, originals)


def test_spoilt_tiles_are_saved_as_the_sets_files_are():
    rng, recipe = np.random.default_rng(0), Plan.of({}).recipe(has_large_images=True)
    copier = Copier(recipe, [lambda picture: picture.point(lambda level: 7)], rng)
    assert (recipe.parts(copier.with_tiles(recipe.pixels(photo(rng))[None], damaged_finely)).tiles == 7).all()


def test_the_cosine_transform_is_scipys():
    plane = normal_images(1)[0, ..., 0].astype(np.float32)
    found = both_ways(torch.tensor(plane), cosines(32, torch.device("cpu")))
    np.testing.assert_allclose(found.T, dctn(plane, norm="ortho"), atol=1e-2)


def test_a_contrast_finds_the_spoilt_side_and_does_not_flatter_the_images_it_learnt_from():
    normal, spoilt, new = torch.randn(3, 400, 100, generator=torch.Generator().manual_seed(0))
    shift, contrast = 4 * (torch.arange(100) == 0), Contrast(turned)
    odds = contrast.cross_learn(normal, torch.arange(400) % 5, Spoilt(spoilt + shift, torch.arange(400)))

    assert (contrast(new + shift) > 0).float().mean() > 0.85
    assert (contrast(new - shift) > 0).sum() == 0
    assert odds.quantile(0.95) > contrast(normal).quantile(0.95) + 0.5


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
