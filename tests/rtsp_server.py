"""A camera on loopback: RTSP with a password, and H.264 over the same connection."""

import base64
import itertools
import math
import re
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress
from fractions import Fraction

import av
import numpy as np

RATE, FRAMES, STEP = 100, 50, 5
SDP = "v=0\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"


def number_of(picture):
    """Each frame is flat, and a step brighter than the last. They start anew after FRAMES."""
    return round(np.mean(picture) / STEP)


def _units_of_each_frame():
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 64, 48, "yuv420p", Fraction(1, RATE)
    encoder.options = {"tune": "zerolatency", "g": "10", "qp": "1", "threads": "1"}
    for number in range(FRAMES):
        frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), STEP * number, np.uint8))
        frame.pts = number
        (packet,) = encoder.encode(frame)
        yield re.split(b"\0?\0\0\1", bytes(packet))[1:]


class _Connection(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            while lines := [line.decode().strip() for line in itertools.takewhile(bytes.strip, self.rfile)]:
                headers = dict(line.split(": ", 1) for line in lines[1:])
                if self._answer(lines[0].split()[0], headers):
                    return self._play()
        return None

    def _answer(self, method, headers):
        is_known = headers.get("Authorization") == f"Basic {base64.b64encode(self.server.login.encode()).decode()}"
        body = SDP if method == "DESCRIBE" and is_known else ""
        lines = [
            "RTSP/1.0 200 OK" if is_known else "RTSP/1.0 401 Unauthorized\r\nWWW-Authenticate: " + self.server.offer,
            f"CSeq: {headers['CSeq']}",
            f"Content-Length: {len(body)}",
            *["Session: 1", "Transport: RTP/AVP/TCP;unicast;interleaved=0-1"] * (method == "SETUP"),
        ]
        self.wfile.write("\r\n".join([*lines, "", body]).encode())
        return is_known and method == "PLAY"

    def _play(self):
        server, sequence = self.server, itertools.count()
        server.plays += 1
        for number, units in enumerate(itertools.cycle(server.frames)):
            if server.closing.wait(1 / RATE) or number >= server.hangs_up_after:
                return
            for at, unit in enumerate(units, 1):
                kind = 96 | 128 * (at == len(units))
                packet = struct.pack(">BBHII", 128, kind, next(sequence) % 2**16, number * 90_000 // RATE, 1) + unit
                self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
            server.sent += 1


@contextmanager
def camera(login, hangs_up_after=math.inf, tls=None, offer='Basic realm="camera"'):
    """Its `place` is HOST:PORT/PATH. It counts its `plays`, and the frames that it has `sent`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Connection) as server:
        server.login, server.hangs_up_after, server.frames = login, hangs_up_after, [*_units_of_each_frame()]
        server.place, server.closing = f"127.0.0.1:{server.server_address[1]}/door", threading.Event()
        server.plays = server.sent = 0
        server.offer, server.socket = offer, tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
