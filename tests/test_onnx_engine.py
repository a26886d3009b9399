from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import external_data_helper

from lpath_stream import Monitor, fit
from lpath_stream.features.engines.onnx_engine import OnnxEngine
from lpath_stream.features.engines.torch_engine import TorchEngine
from lpath_stream.features.threads import limit_threads
from tests.pictures import normal_images, static_images


def assert_agrees_with_torch(monitor, images):
    bundle, pixels = monitor.bundle, np.array([monitor.bundle.preprocessing.pixels(image) for image in images])
    eager = TorchEngine(bundle.preprocessing, bundle.features, bundle.weights, "cpu", tuned=False)
    assert isinstance(monitor.engine, OnnxEngine)
    assert monitor.engine.rows(pixels) == pytest.approx(eager.rows(pixels), abs=1e-3, rel=1e-4)
    assert set(monitor.engine.mapped_groups) == set(eager.mapped_groups)
    for group in eager.mapped_groups:
        maps = (np.array(engine.heat_maps(pixels[-5:], group)) for engine in (monitor.engine, eager))
        assert next(maps) == pytest.approx(next(maps), abs=0.02)  # a reconstruction may round the other way


def test_it_agrees_with_torch_in_batches_of_any_size_and_on_any_threads(bundle, monitor):
    images = [*normal_images(130, seed=5), *static_images(3), np.zeros((32, 32, 3), np.uint8)]
    limit_threads(3)
    assert_agrees_with_torch(Monitor(bundle, "cpu"), images)
    assert_agrees_with_torch(monitor, images[:1])
    nothing = monitor.measure(np.zeros((0, monitor.bundle.preprocessing.length), np.uint8))
    assert [part.shape for part in nothing] == [(0, len(monitor.bundle.scorer.statistics)), (0, 64)]


@pytest.mark.parametrize("profile", ["default", "paper-2m", "elbo"])
def test_every_view_of_larger_grey_images_is_exported(profile):
    images = [np.kron(image[..., 0], np.ones((5, 5), np.uint8)) for image in normal_images(50)]
    assert_agrees_with_torch(fit(images, profile, epochs=1, device="cpu", independent=True), images[:7])


def with_custom_operator(model, folder):
    model.graph.node[-1].domain = "ai.onnx.contrib"
    model.opset_import.add(domain="ai.onnx.contrib", version=1)


def with_weights_in_a_file(model, folder):
    tensor = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    (folder / "weights").write_bytes(tensor.raw_data)
    external_data_helper.set_external_data(tensor, "weights")
    tensor.ClearField("raw_data")


def with_other_weights(model, folder):
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.raw_data = (2 * np.frombuffer(tensor.raw_data, np.float32)).tobytes()


@pytest.mark.parametrize("spoil", [with_custom_operator, with_weights_in_a_file, with_other_weights])
def test_a_graph_that_is_not_plain_data_or_not_right_is_refused(monitor, spoil, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    spoil(model := onnx.load_from_string(monitor.bundle.weights["graph.rows"].tobytes()), tmp_path)
    weights = monitor.bundle.weights | {"graph.rows": np.frombuffer(model.SerializeToString(), np.uint8)}
    assert isinstance(Monitor(replace(monitor.bundle, weights=weights), "cpu").engine, TorchEngine)
    assert "ONNX graph is refused" in caplog.text
