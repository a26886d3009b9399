"""Gets an object from S3 in one request. Arrow's client would hide the error's code, which says who is to blame."""

import os
import re
import threading
from contextlib import closing
from typing import Any

import botocore.session
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from urllib3.exceptions import HTTPError

from lpath_stream.common.web import seconds_to_wait
from lpath_stream.common.wording import plain
from lpath_stream.errors import ImageError
from lpath_stream.inputs.fetching.download import CHUNK_BYTES, Download, StoreRefusesError, denied, missing
from lpath_stream.inputs.fetching.rules import FetchRules

MISSING = ("NoSuchKey", "NoSuchVersion", "MethodNotAllowed", "404")  # the third is a version that marks a deletion
# Such as one in Glacier, under a customer's key, or under a KMS key that is disabled.
UNREADABLE = r"InvalidObjectState|InvalidRequest|InvalidArgument|KMS\.(Disabled|NotFound|KMSInvalidState)Exception"


class S3Objects:
    def __init__(self, rules: FetchRules) -> None:
        self._rules, self._connecting = rules, threading.Lock()
        self._client: Any = None

    def read(self, path: str, download: Download) -> None:
        bucket, _, key = path.partition("/")
        versioned = re.fullmatch(r"(.+)\?versionId=([\w.+=/%-]+)", key, re.DOTALL)
        names = {"Key": versioned[1], "VersionId": versioned[2]} if versioned else {"Key": key}
        try:
            answer = self._connected().get_object(Bucket=bucket, **names)
            with closing(answer["Body"]) as body:
                download.expect(answer.get("ContentLength") or 0)
                while chunk := body.read(CHUNK_BYTES):
                    download.write(chunk)
        except ClientError as error:
            raise self._blamed(error.response) from None
        except (BotoCoreError, HTTPError) as error:
            raise OSError(str(error)) from None

    def _blamed(self, answer: Any) -> Exception:
        code, about = str(answer["Error"].get("Code")), answer["ResponseMetadata"]
        words, status = plain(f"{code}: {answer['Error'].get('Message')}")[:300], about["HTTPStatusCode"]
        if code in MISSING:
            return missing()
        if re.fullmatch(UNREADABLE, code):
            return ImageError("fetch_failed", f"S3 won't give this object ({words}); mend that, and send it again")
        if code in ("AccessDenied", "403"):
            if self._client and self._client.meta.config.signature_version is UNSIGNED:
                self._client, words = None, f"{words}, and no credentials were found"  # they may be there next time
            return denied(f"S3 says {words}; check the credentials, such as AWS_ACCESS_KEY_ID, and their rights")
        if status >= 500 and status != 503:
            return OSError(words)
        return StoreRefusesError(words, seconds_to_wait(about["HTTPHeaders"].get("retry-after")))

    def _connected(self) -> Any:
        with self._connecting:
            if (client := self._client) is None:
                session, rules = botocore.session.get_session(), self._rules
                config = Config(
                    signature_version=None if session.get_credentials() else UNSIGNED,  # a bucket may be public
                    connect_timeout=rules.stall,
                    read_timeout=rules.stall,
                    max_pool_connections=rules.concurrency,
                    retries={"total_max_attempts": 1},
                )
                client = self._client = session.create_client("s3", os.environ.get("AWS_REGION") or None, config=config)
            return client
