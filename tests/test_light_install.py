"""In a Python that sees only the packages which the light install would hold."""

import io
import subprocess
import venv
from importlib.metadata import distribution

import numpy as np
import pyarrow.parquet as pq
import pytest
import tifffile
from packaging.requirements import Requirement

from lpath_stream import send
from scripts.install_light import ROOT, requirements
from tests.logs import FORMAT_1
from tests.pictures import encode, normal_images, static_images

DECODE = """
import sys
from lpath_stream import Bundle
from lpath_stream.inputs.messages.message_format import MessageFormat
from lpath_stream.worker.decoding.decoder import Decoder
preprocessing = Bundle.load(sys.argv[1]).preprocessing
print(type(Decoder(MessageFormat()).decode(preprocessing, [sys.stdin.buffer.read()])[0]).__name__)
"""


def needed(lines):
    for requirement in map(Requirement, lines):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield (found := distribution(requirement.name))
            yield from needed(found.requires or ())


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    venv.create(folder := tmp_path_factory.mktemp("light"), symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    paths = {found.locate_file(top) for found in needed(requirements()) for top in {f.parts[0] for f in found.files}}
    for path in (*paths, ROOT / "lpath_stream"):
        if path.name != "..":
            (packages / path.name).symlink_to(path)
    assert not {"torch", "numba"} & {path.name for path in paths}

    def run(*arguments, input=None):
        done = subprocess.run([folder / "bin/python", "-I", *map(str, arguments)], input=input, capture_output=True)
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return run


def test_it_runs_a_worker_and_reads_its_outputs(light, bundle, cluster, topics, tmp_path):
    send([*normal_images(5, seed=1), *static_images(2)], topics.input, bootstrap_servers=cluster.bootstrap_servers)
    topic = ("--topic", topics.input, "--bootstrap-servers", cluster.bootstrap_servers)
    for command in (
        ("run", bundle, "--exit-when-idle", 0.1, "--thumbnails", "--evidence", *topic),
        ("archive", "--out", tmp_path, *topic),
        ("replay", bundle, tmp_path),
        ("alerts", "--from-beginning", "--no-follow", "--json", *topic),
    ):
        status, out, err = light("-m", "lpath_stream", *command)
        assert status == 0, err
    assert len(pq.read_table(tmp_path / "features")) == 7
    assert out.count('"thumbnail"') >= 2


@pytest.mark.parametrize(
    "command", [("fit", FORMAT_1 / "images", "--out", "unwritten"), ("score", FORMAT_1 / "bundle", FORMAT_1 / "images")]
)
def test_what_it_lacks_gives_the_cure(light, command):
    status, _, err = light("-m", "lpath_stream", *command)
    assert (status, "This needs torch" in err, "Use the full install" in err) == (2, True, True), err


def lzw_tiff():
    tifffile.imwrite(file := io.BytesIO(), np.zeros((32, 32), np.uint8), compression="lzw")
    return file.getvalue()


def test_a_missing_codec_is_named_and_stops_no_worker(light, bundle):
    assert light("-c", DECODE, bundle, input=encode(normal_images(1)[0], "TIFF"))[1] == "Decoded\n"
    assert light("-c", DECODE, bundle, input=lzw_tiff())[:2] == (0, "Refused\n")


def test_extras_add_to_it_but_not_torch():
    added = set(requirements(["video", "imagecodecs"])) - set(requirements())
    assert {Requirement(line).name for line in added} == {"av", "imagecodecs"}
    with pytest.raises(SystemExit, match="use the full install"):
        requirements(["semantic"])
