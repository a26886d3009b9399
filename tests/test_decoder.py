"""The decoder's process really crashes here, and the right party is blamed."""

import io
import os
import re
import signal
from contextlib import closing
from pathlib import Path

import pillow_heif
import psutil
import pytest
from PIL import Image

from lpath_stream import ImageError, LPathError
from lpath_stream.inputs.messages.message_format import MessageFormat
from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.inputs.previews import THUMBNAIL
from lpath_stream.worker.decoding import decoder, memory
from lpath_stream.worker.decoding.pool import DecoderPool
from lpath_stream.worker.health.metrics import Metrics
from tests.kafka_tools import assert_each_once, drain, mixed_values, produce
from tests.pictures import encode, normal_images

PREPROCESSING = Preprocessing(32, 3)
GOOD = encode(normal_images(1)[0])
SEGFAULT, HANG, NO_MEMORY = "ctypes.string_at(0)", "all(itertools.repeat(1))", "bytes(2**60)"
KILL = "signal.raise_signal(signal.SIGKILL)"
MIB = 2**20


@pytest.fixture
def sabotage(monkeypatch):
    """Runs `act` in the decoder's process, when Pillow is to open bytes for which `when` holds."""

    def set_up(act, when="b'poison' in file.getvalue()"):
        prelude = f"""
import ctypes, itertools, resource, signal, PIL.Image
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
real = PIL.Image.open
PIL.Image.open = lambda file, **keywords: {act} if {when} else real(file, **keywords)
"""
        monkeypatch.setattr(decoder, "PROGRAM", prelude + decoder.PROGRAM)
        monkeypatch.setattr(decoder, "IMAGE_CPU_SECONDS", 0.5)

    return set_up


def decode(values):
    with closing(decoder.Decoder(MessageFormat())) as decoding:
        outcomes = []
        while len(outcomes) < len(values):
            outcomes += decoding.decode(PREPROCESSING, values[len(outcomes) :])
        return outcomes


@pytest.mark.parametrize(("act", "cause"), [(SEGFAULT, "Segmentation"), (HANG, "took over"), (KILL, "killed")])
def test_an_image_that_ends_the_decoder_is_the_only_one_blamed(sabotage, monkeypatch, act, cause):
    monkeypatch.setattr(decoder, "MAX_PIXELS", 1)
    sabotage(act)
    before, poison, after = decode([GOOD, b"poison", GOOD])
    assert before.pixels == after.pixels == PREPROCESSING.pixels(GOOD).tobytes()
    assert poison.code == "decoder_crashed"
    assert cause in poison.message


@pytest.mark.parametrize(("act", "cure"), [(SEGFAULT, "Reinstall"), (NO_MEMORY, "more memory")])
def test_a_decoder_that_dies_on_good_images_blames_none(sabotage, act, cure):
    sabotage(act, when="file.getvalue().startswith(b'\\xff\\xd8')")
    with pytest.raises(LPathError, match=f"good images too.*{cure}") as raised:
        decode([encode(normal_images(1)[0], "JPEG", progressive=True)])
    assert not isinstance(raised.value, ImageError)


def test_a_bug_of_ours_blames_no_image():
    with closing(decoder.Decoder(MessageFormat())) as decoding, pytest.raises(LPathError, match="no fault of an image"):
        decoding.decode(Preprocessing("32", 3), [GOOD])


def test_a_bug_that_one_record_sets_off_makes_it_a_dead_letter(monkeypatch):
    prelude = """
import sys; sys.path[:] = sys.argv[1:]
from lpath_stream.inputs.messages.message_format import MessageFormat
MessageFormat.image_of = lambda self, content: 1 / 0 if content == b"poison" else content
"""
    monkeypatch.setattr(decoder, "PROGRAM", prelude + decoder.PROGRAM)
    before, poison, after = decode([GOOD, b"poison", GOOD])
    assert (before == after, poison.code, "ZeroDivisionError" in poison.message) == (True, "decoder_crashed", True)


def test_a_decoder_that_was_killed_from_outside_is_replaced():
    others = psutil.Process().children()
    with closing(decoder.Decoder(MessageFormat())) as decoding:
        first = decoding.decode(PREPROCESSING, [GOOD])
        (child,) = set(psutil.Process().children()) - set(others)
        os.kill(child.pid, signal.SIGKILL)
        assert decoding.decode(PREPROCESSING, [GOOD]) == first
    assert set(psutil.Process().children()) <= set(others)


def test_the_worker_gets_past_such_an_image(sabotage, monitor, cluster, topics):
    sabotage(SEGFAULT)
    ids = produce(cluster, topics.input, [*mixed_values(3), b"poison", *mixed_values(3)])
    drain(monitor, cluster, topics)
    (letter,) = assert_each_once(cluster, topics, ids).dead_letters
    assert (letter["id"], letter["error"]) == (ids[3], "decoder_crashed")


def blank(format, side, mode="RGB", **settings):
    file, picture = io.BytesIO(), Image.new(mode, (side, side), "teal" if format == "WEBP" else "white")
    if format == "HEIC":
        pillow_heif.from_pillow(picture).save(file, **settings)
    else:
        picture.save(file, format, **settings)
    return file.getvalue()


def blank_webp(side):
    """One colour takes no bits, so these few bytes are a whole image of any size."""
    tiny = blank("WEBP", 1, lossless=True)
    return tiny[:21] + ((side - 1) * (1 + 2**14)).to_bytes(4, "little") + tiny[25:]


def peak_of(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


@pytest.fixture
def room(monkeypatch):
    """Sets the memory of all decoders together."""
    if memory.memory_for_decoders() is None:
        pytest.skip("memory is bounded only on Linux")
    monkeypatch.setattr(memory, "LEAST_SHARE", 1)
    return lambda mebibytes: monkeypatch.setattr(memory, "memory_for_decoders", lambda: mebibytes * MIB)


@pytest.mark.long
def test_no_format_takes_more_memory_than_there_is_or_is_called_damaged_for_that(room, monkeypatch):
    room(120)
    monkeypatch.setattr(decoder.Decoder, "_check_health", lambda *_: None)  # which only takes time here
    monkeypatch.setattr(decoder, "BATCH_SECONDS", 600)
    large = [
        blank_webp(8900),
        blank("JPEG", 4000, progressive=True, subsampling=0),
        blank("PNG", 3000, "RGBA", compress_level=1),
        blank("TIFF", 3000, "CMYK", compression="packbits", strip_size=2**30),
        blank("TIFF", 3000, "RGBA", compression="packbits"),
        blank("AVIF", 3000, speed=10),
        blank("HEIC", 4000, enc_params={"preset": "ultrafast"}),
    ]
    peaks, close = [], decoder.Decoder.close
    monkeypatch.setattr(
        decoder.Decoder, "close", lambda self: (self._child and peaks.append(peak_of(self._child)), close(self))
    )
    with closing(decoder.Decoder(MessageFormat())) as decoding:
        for value, refused in zip(large, decoding.decode(PREPROCESSING, large), strict=True):
            assert (refused.code, "120 MiB of memory" in refused.message) == ("too_large", True), (value[:12], refused)
        good, cut = decoding.decode(PREPROCESSING, [GOOD, GOOD[:200]])
    assert (good.size, cut.code) == ((32, 32), "corrupt_image")
    assert 60 * MIB < max(peaks) < (120 + 30) * MIB  # with the libraries' code, which the kernel can drop


@pytest.mark.parametrize("settings", [{}, {"lossless": True}, {"exif": b"Exif"}])
def test_a_webps_size_is_checked_before_it_is_opened(monkeypatch, settings):
    Image.new("RGB", (300, 200)).save(file := io.BytesIO(), "WEBP", **settings)
    monkeypatch.setattr("lpath_stream.inputs.limits.MAX_PIXELS", 1000)
    monkeypatch.delattr(Image, "open")
    with pytest.raises(ImageError, match="300 x 200 pixels"):
        PREPROCESSING.pixels(file.getvalue())


def test_an_image_too_large_for_one_decoders_share_gets_the_memory_of_all(room):
    room(450)
    values = [GOOD, blank_webp(3500), GOOD, blank_webp(8900)]
    with closing(DecoderPool(2, MessageFormat(), Metrics())) as pool:
        *decoded, refused = pool.start(PREPROCESSING, values).outcomes()
        assert pool.for_previews.previews(PREPROCESSING, [(values[1], THUMBNAIL)])
    assert [outcome.pixels for outcome in decoded] == [PREPROCESSING.pixels(value).tobytes() for value in values[:3]]
    assert refused.code == "too_large"


def test_a_large_batch_comes_in_small_shares_in_order_until_its_time_is_up(monkeypatch):
    monkeypatch.setattr("lpath_stream.worker.decoding.pool.MOST_SHARE_BYTES", 50_000)
    images = normal_images(200)
    with closing(DecoderPool(2, MessageFormat(), Metrics())) as pool:
        shares = list(pool.start(PREPROCESSING, values := list(map(encode, images))).shares())
        monkeypatch.setattr("lpath_stream.worker.decoding.pool.BATCH_SECONDS", 0.0001)
        hurried = pool.start(PREPROCESSING, values).outcomes()

    assert max(map(len, shares)) < 20
    assert [outcome.pixels for share in shares for outcome in share] == [image.tobytes() for image in images]
    assert 0 < len(hurried) < 40
    assert [outcome.pixels for outcome in hurried] == [image.tobytes() for image in images[: len(hurried)]]


def test_there_are_no_more_decoders_than_fit(monkeypatch, caplog):
    monkeypatch.setattr(memory, "usable_memory", lambda: 2048 * MIB)
    monkeypatch.setattr(memory, "resident_bytes", lambda: 500 * MIB)
    assert (memory.decoders_that_fit(16), memory.decoders_that_fit(2)) == (3, 2)
    assert "Only 1,292 MiB" in caplog.text
