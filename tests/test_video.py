"""Video files as a SOURCE, and the bridge from a live camera."""

import io
import json
import logging
import ssl
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import av
import numpy as np
import pytest
import trustme

import lpath_stream as api
from lpath_stream.inputs.decode import decode, load
from lpath_stream.inputs.sources.live_camera import LiveCamera
from lpath_stream.inputs.sources.reading import read_source
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.producers import StreamProducer
from lpath_stream.operations.image_messages import message_of
from tests import rtsp_server
from tests.kafka_tools import consume, wait_until
from tests.pictures import normal_images

COLOURS = np.array([(200, 5 * number, 40) for number in range(30)], np.uint8)
FLAT = np.broadcast_to(COLOURS[:, None, None], (30, 48, 64, 3))
PASSWORD = "s3cret"


def film(path, frames=FLAT, codec="libx264", pixels="yuv420p", turn=0, **options):
    """At 10 frames a second."""
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, rate=10)
        (stream.height, stream.width), stream.pix_fmt, stream.bit_rate = frames.shape[1:3], pixels, 10**6
        stream.set_display_rotation(turn)
        for frame in frames:
            kind = "rgb24" if frame.ndim == 3 else "gray16le"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), kind)))
        container.mux(stream.encode())
    return path


def times(source, **keywords):
    return [item.id.partition("#t=")[2] for item in read_source(source, **keywords)]


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        *((name, "libx264", 10) for name in ("x.mp4", "x.MKV", "x.avi", "x.ts")),
        ("x.avi", "mpeg4", 10),
        ("x.avi", "mjpeg", 10),
        ("x.mjpeg", "mjpeg", 25),
    ],
)
def test_each_frame_is_an_image_with_its_time(tmp_path, name, codec, rate):
    film(tmp_path / name, codec=codec, pixels="yuvj420p" if codec == "mjpeg" else "yuv420p")
    items = list(read_source(tmp_path))
    assert [item.id for item in items] == [f"{tmp_path / name}#t={number / rate:.3f}" for number in range(30)]
    assert np.abs(np.array([decode(item.image()) for item in items], int) - FLAT).mean(axis=(1, 2, 3)).max() < 3


def test_every_takes_the_first_frame_of_each_period(tmp_path):
    path = film(tmp_path / "x.mp4")
    assert times(path, every=0.75) == ["0.000", "0.800", "1.500", "2.300"]
    assert times(path, every=0.1) == times(path, every=0.001) == times([path])
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.write(path, "x.mp4")
    assert times(tmp_path / "x.zip", every=2) == ["0.000", "2.000"]
    with pytest.raises(api.UsageError, match="above 0"):
        read_source(path, every=0)


def test_a_phones_video_is_turned_upright(tmp_path):
    frames = normal_images(2)[:, :16]
    first, _ = read_source(film(tmp_path / "x.mov", frames, "png", "rgb24", turn=90))
    np.testing.assert_array_equal(decode(first.image()), np.rot90(frames[0]))


def test_a_thermal_video_keeps_its_16_bits_when_sent(tmp_path):
    frames = normal_images(2)[..., 0].astype(np.uint16) + 29_000
    first, _ = read_source(film(tmp_path / "x.mkv", frames, "ffv1", "gray16le"))
    np.testing.assert_array_equal(load(message_of(first, 10**6)).values[..., 0], frames[0])


@pytest.mark.parametrize("shape", [(512, 640), (720, 1280)])
def test_a_frame_fits_in_a_record_and_the_worker_gets_what_fit_got(tmp_path, shape):
    noise = np.random.default_rng(0).integers(0, 256, (1, *shape, 3), dtype=np.uint8)
    (item,) = read_source(film(tmp_path / "x.avi", noise, "rawvideo", "bgr24"))
    np.testing.assert_array_equal(decode(message_of(item, 2**20)), decode(item.image()))


@pytest.mark.parametrize("name", ["x.mp4", "x.mkv", "x.avi"])
def test_a_video_that_is_cut_short_says_so_after_its_whole_frames(tmp_path, name):
    path = film(tmp_path / name, normal_images(60), "mpeg4", **{"movflags": "faststart"} if name == "x.mp4" else {})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    first, *_, last = read_source(path)
    assert (decode(first.image()).size, last.content.code) == ((32, 32), "unreadable_file")


def test_a_playlist_is_no_video(tmp_path):
    film(tmp_path / "real.mkv")
    (tmp_path / "x.mp4").write_text("ffconcat version 1.0\nfile real.mkv\n")
    assert [item.content.code for item in read_source(tmp_path / "x.mp4")] == ["unreadable_file"]


def test_without_the_extra_a_video_names_it(tmp_path, monkeypatch):
    monkeypatch.setattr("lpath_stream.inputs.sources.files.find_spec", lambda name: None)
    (tmp_path / "x.mp4").touch()
    assert "[video]" in next(read_source(tmp_path)).content.message
    with pytest.raises(api.UsageError, match=r"\[video\]"):
        read_source(tmp_path / "x.mp4")


def test_fit_score_and_backtest_take_a_video_and_every(cli, tmp_path):
    path, bundle = film(tmp_path / "x.mkv", normal_images(120), "ffv1", "bgr0"), tmp_path / "bundle"
    assert cli("fit", path, "--every", 0.2, "--out", bundle, "--epochs", 1, "--width", 2).status == 0
    assert api.Bundle.load(bundle).report.scenes == 60
    lines = cli("score", bundle, path, "--every", 5).out.splitlines()
    assert [json.loads(line)["id"] for line in lines] == [f"{path}#t={seconds}.000" for seconds in (0, 5, 10)]
    assert json.loads(cli("backtest", bundle, path, "--every", 1, "--json").out.splitlines()[-1])["images"] == 12


def test_send_takes_a_video_and_every(cli, cluster, topics, tmp_path):
    path, flags = film(tmp_path / "x.mp4"), ("--topic", topics.input, "--bootstrap-servers", cluster.bootstrap_servers)
    assert cli("send", path, "--every", 2, *flags).status == 0
    assert {record.key.decode() for record in consume(cluster, topics.input)} == {f"{path}#t=0.000", f"{path}#t=2.000"}


def test_the_bridge_outlasts_the_camera_and_the_broker_and_never_logs_the_password(
    cluster, topics, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG, "lpath_stream")
    failures, flush = iter([BrokerError("it is down")]), StreamProducer.flush

    def flush_after_an_outage(producer, *limit):
        for failure in failures:
            raise failure
        flush(producer, *limit)

    monkeypatch.setattr(StreamProducer, "flush", flush_after_an_outage)
    monkeypatch.setattr("lpath_stream.operations.bridge.RETRY_SECONDS", 0)
    stop, kafka = threading.Event(), {"bootstrap_servers": cluster.bootstrap_servers}
    with rtsp_server.camera(f"me:{PASSWORD}", hangs_up_after=30) as camera, ThreadPoolExecutor() as threads:
        sending = threads.submit(
            api.send, f"rtsp://me:{PASSWORD}@{camera.place}", topics.input, key="door", stop=stop, **kafka
        )
        try:
            wait_until(lambda: camera.plays >= 3 or sending.done())
        finally:
            stop.set()
    records = consume(cluster, topics.input)
    numbers = [rtsp_server.number_of(decode(record.value)) for record in records]
    assert sending.result().sent in (len(records), len(records) - 1)  # the one that failed may have arrived
    assert ({record.key for record in records}, max(numbers), numbers != sorted(numbers)) == ({b"door"}, 29, True)
    assert "trying again" in caplog.text
    assert PASSWORD not in str([vars(record) for record in caplog.records])


def test_a_slow_reader_gets_the_newest_frame_and_no_backlog(monkeypatch, caplog):
    monkeypatch.setattr("lpath_stream.inputs.sources.live_camera.LATE_SECONDS", 0)
    password = "p@ss/w#rd: %41"
    with rtsp_server.camera(f"me:{password}") as camera:
        live = LiveCamera(f"rtsp://me@{camera.place}", password, "door")
        with closing(live.frames(None, threading.Event())) as frames:
            next(frames)
            camera.login, camera.hangs_up_after = "no:one", camera.sent + 25
            wait_until(lambda: "trying again" in caplog.text)
            assert rtsp_server.number_of(next(frames)[1]) == (camera.sent - 1) % rtsp_server.FRAMES


def test_wrong_calls_with_a_camera_say_why_and_not_the_password(cli, cluster, topics, bundle):
    kafka = ("--topic", topics.input, "--bootstrap-servers", cluster.bootstrap_servers, "--log-level", "debug")
    with rtsp_server.camera("me:other") as camera:
        address = f"rtsp://me:{PASSWORD}@{camera.place}"
        for arguments, why in [
            (("send", address, "--key", "door", *kafka), "refused the user or the password"),
            (("send", address, *kafka), "--key"),
            (("score", bundle, address), "`send` only"),
        ]:
            status, out, err = cli(*arguments)
            assert (status, why in err, PASSWORD in out + err) == (2, True, False)


def first_frame(address):
    with closing(LiveCamera(address, None, "door").frames(None, threading.Event())) as frames:
        return next(frames)[1]


def test_a_cameras_certificate_is_checked(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with rtsp_server.camera("a:b", tls=tls) as camera:
        with pytest.raises(api.UsageError, match=r"certificate is not trusted.*SSL_CERT_FILE"):
            first_frame(f"rtsps://a:b@{camera.place}")
        assert camera.plays == 0
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert first_frame(f"rtsps://a:b@{camera.place}").size == (64, 48)


def test_a_login_that_ffmpeg_lacks_is_not_called_a_wrong_password():
    offer = 'Digest realm="camera", nonce="1", algorithm=SHA-256'
    with rtsp_server.camera("a:b", offer=offer) as camera, pytest.raises(api.UsageError, match="only Digest logins"):
        first_frame(f"rtsp://a:b@{camera.place}")


def transport_stream(codec, count=30, start=0, pid=256):
    """A texture that slides, with a key frame in every ten."""
    texture, file = np.random.default_rng(0).integers(0, 255, (64, 200, 3), np.uint8), io.BytesIO()
    with av.open(file, "w", "mpegts", options={"mpegts_start_pid": str(pid)}) as container:
        options = {"g": "10", "preset": "ultrafast", "x265-params": "log-level=none:keyint=10:open-gop=0:pools=none"}
        stream = container.add_stream(codec, 10, options, width=96, height=64)
        for number in range(start, start + count):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(texture[:, number : number + 96]))
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def frames_and_errors(path, content):
    path.write_bytes(content)
    items = [item.content for item in read_source(path)]
    return [item.tobytes() for item in items if not isinstance(item, api.ImageError)], [
        item for item in items if isinstance(item, api.ImageError)
    ]


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_no_frame_that_a_lost_packet_reaches_is_given_and_none_goes_missing_in_silence(tmp_path, codec):
    whole = transport_stream(codec)
    good, errors = frames_and_errors(tmp_path / "x.ts", whole)
    assert (len(good), errors) == (30, [])
    for packet in range(10, len(whole) // 188 - 3, 7):
        for damaged in (whole[: 188 * packet] + whole[188 * packet + 188 :], whole[: 188 * packet + 50]):
            frames, errors = frames_and_errors(tmp_path / "x.ts", damaged)
            assert set(frames) <= set(good)
            assert errors or frames == good
        assert len(frames_and_errors(tmp_path / "x.ts", whole[: 188 * packet] + whole[188 * packet + 188 :])[0]) >= 10


def test_a_stream_is_followed_to_its_new_pid(tmp_path):
    content = transport_stream("libx264") + transport_stream("libx264", start=30, pid=300)
    frames, errors = frames_and_errors(tmp_path / "x.ts", content)
    assert (len(frames), errors) == (60, [])
