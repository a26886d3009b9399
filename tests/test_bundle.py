import shutil

import pytest

from lpath_stream import BundleError, LPathError, Monitor, UsageError, fit
from lpath_stream.features.engines.tuning import SubPixel
from lpath_stream.model import bundle_files
from tests.logs import FORMAT_1
from tests.pictures import normal_images, static_images


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")


def test_a_loaded_bundle_gives_the_same_verdicts(tmp_path):
    monitor, bundle = fit(normal_images(60), epochs=1, device="cpu"), tmp_path / "bundle"
    monitor.save(bundle)
    loaded = Monitor.load(bundle, device="cpu")
    images = [*normal_images(20, seed=3), *static_images(3)]
    assert loaded.score(images) == monitor.score(images)
    assert loaded.model_id == monitor.model_id
    assert {path.suffix for path in bundle.iterdir()} == {".json", ".safetensors"}


@pytest.mark.parametrize("name", [bundle_files.MANIFEST, *bundle_files.FILES])
def test_a_cut_or_missing_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-5])
    with pytest.raises(BundleError, match=f"damaged: {name}"):
        Monitor.load(copy)
    (copy / name).unlink()
    with pytest.raises(BundleError, match=f"{name} is missing"):
        Monitor.load(copy)


def test_a_bundle_is_replaced_only_when_asked(monitor, copy):
    with pytest.raises(UsageError, match="--overwrite"):
        monitor.save(copy)
    monitor.save(copy, overwrite=True)
    assert list(copy.parent.iterdir()) == [copy]


def test_other_files_are_never_replaced(monitor, copy):
    (copy / "notes.txt").write_text("mine")
    with pytest.raises(UsageError, match="something other than a bundle"):
        monitor.save(copy, overwrite=True)
    assert (copy / "notes.txt").read_text() == "mine"


def test_a_failed_save_leaves_the_old_bundle_whole(monitor, copy, monkeypatch):
    write = bundle_files.write_durably

    def fill_the_disk(path, content):
        write(path, content[:10])
        raise OSError("No space left on device")

    monkeypatch.setattr(bundle_files, "write_durably", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        monitor.save(copy, overwrite=True)
    assert Monitor.load(copy).model_id == monitor.model_id
    assert list(copy.parent.iterdir()) == [copy]


def test_an_engine_that_gets_the_probes_wrong_is_not_used(caplog, monkeypatch):
    forward, bundle = SubPixel.forward, FORMAT_1 / "bundle"
    assert Monitor.load(bundle, device="cpu").engine.tuned
    monkeypatch.setattr(SubPixel, "forward", lambda self, planes: forward(self, planes) * 1.2)
    assert not Monitor.load(bundle, device="cpu").engine.tuned
    assert "trying plain PyTorch" in caplog.text
    monkeypatch.setattr("lpath_stream.features.norms.NORM_FLOOR", 0.01)
    with pytest.raises(LPathError, match="expects of its probe images"):
        Monitor.load(bundle, device="cpu")
