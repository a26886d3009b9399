"""Reads objects under a prefix in S3, an S3-compatible store or Google Cloud Storage."""

import errno
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import pyarrow as pa
from pyarrow import fs

from lpath_stream.errors import ImageError
from lpath_stream.inputs.fetching.addresses import scheme_of
from lpath_stream.inputs.fetching.download import Download, StoreRefusesError, denied, missing
from lpath_stream.inputs.fetching.gcs_objects import GcsObjects, emulator
from lpath_stream.inputs.fetching.rules import FetchRules


def s3_files(bucket: str, **options: Any) -> Any:
    """Connects to S3, with the credentials, region and endpoint from AWS's environment variables."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket))
    return fs.S3FileSystem(endpoint_override=endpoint, region=region, **options)


def _gcs_files() -> Any:
    retries = timedelta(seconds=1)  # by itself it would try for a quarter of an hour
    if endpoint := emulator():
        scheme, _, host = endpoint.rpartition("://")
        return fs.GcsFileSystem(anonymous=True, scheme=scheme, endpoint_override=host, retry_time_limit=retries)
    return fs.GcsFileSystem(retry_time_limit=retries)


class Bucket:
    def __init__(self, prefix: str, rules: FetchRules) -> None:
        self._scheme = scheme_of(prefix)
        self._root = _path_of(prefix).rstrip("/")
        self._rules = rules
        if not re.fullmatch(r"[\w.-]+(/[^*]+)?", self._root):
            raise ValueError("it is not BUCKET/FOLDER")
        from lpath_stream.inputs.fetching.s3_objects import S3Objects  # botocore costs every worker 15 MB

        self._files: Any = None
        self._objects = S3Objects(rules) if self._scheme == "s3" else GcsObjects(rules)
        self._connecting = threading.Lock()

    def holds(self, address: str) -> bool:
        """Returns whether the address is under the prefix.

        A key with `..` is refused: S3 takes it literally, but some proxies resolve it.
        """
        path = _path_of(address)
        is_under = scheme_of(address) == self._scheme and f"{path}/".startswith(f"{self._root}/")
        return is_under and ".." not in re.split(r"[/\\]", path)

    def read(self, address: str, download: Download) -> None:
        path = _path_of(address)
        key = path.partition("/")[2]
        if {"", "."} & set(key.split("/")) or re.search("[\0-\x1f\ud800-\udfff]", key) or len(key.encode()) > 1024:
            raise ImageError("fetch_failed", "its key is too long, or has an empty part or a control character")
        self._objects.read(path, download)

    def sizes(self) -> dict[str, int]:
        """Returns the size of each object under the prefix, or of the one that it names, by address."""
        with self._translate_errors():
            files, found = self._connected(), []
            with suppress(OSError):  # rights to what is under a prefix don't cover the prefix itself
                found = [files.get_file_info(self._root)] if "/" in self._root else []
            if not (found and found[0].is_file):
                found = files.get_file_info(fs.FileSelector(self._root, allow_not_found=True, recursive=True))
        return {f"{self._scheme}://{info.path}": info.size for info in found if info.is_file}

    def _connected(self) -> Any:
        with self._connecting:
            if self._files is None and self._scheme == "gs":
                self._files = _gcs_files()
            elif self._files is None:
                self._files = s3_files(
                    self._root.partition("/")[0],
                    request_timeout=self._rules.stall,
                    retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
                )
            return self._files

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise missing() from None
        except (OSError, pa.ArrowException) as error:
            text = str(error)  # only the message distinguishes S3's errors
            if re.search("AWS Error (NO_SUCH_KEY|NO_SUCH_BUCKET|RESOURCE_NOT_FOUND)", text):
                raise missing() from None
            if "AWS Error ACCESS_DENIED" in text or getattr(error, "errno", None) == errno.EACCES:
                variable = "AWS_ACCESS_KEY_ID" if self._scheme == "s3" else "GOOGLE_APPLICATION_CREDENTIALS"
                raise denied(f"check the credentials, such as {variable}, and their rights") from None
            is_throttled = re.search(r"\b(429|503)\b|RESOURCE_EXHAUSTED|UNAUTHENTICATED", text)
            raise (StoreRefusesError(text) if is_throttled else OSError(text)) from None


def _path_of(address: str) -> str:
    return address.partition("://")[2]
