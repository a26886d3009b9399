"""TLS, SASL, ACLs and secrets, on real Apache Kafka."""

import base64
import json
import re
import socket
import threading
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest
from kafka.errors import SaslAuthenticationFailedError
from kafka.net.sasl import get_sasl_mechanism

from lpath_stream import Diagnosis, LPathError, UsageError, doctor
from lpath_stream.kafka.client_network import ConnectionFailure
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.failures import explain_failure
from lpath_stream.kafka.security import Security
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.log.topic_names import Topics
from lpath_stream.operations.doctor.cluster_checks import check_cluster
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.settings import BatchLimits
from tests.camera_streams import camera_monitor
from tests.kafka_tools import assert_each_once, drain, mixed_values, produce, wait_until, written
from tests.pictures import static_images, write_folder
from tests.secure_broker import EVERY_ACL, KEY_PASSWORD, PASSWORD, acl, secure_broker
from tests.web_server import web_server

TRUST = "--ssl-cafile ca.pem"
CLIENT = f"{TRUST} --ssl-certfile client.pem --ssl-keyfile client.key"
ROOT = "--sasl-username root --sasl-password-file password"
EXTENSIONS = "logicalCluster=lkc-1,identityPoolId=pool-1"


@pytest.fixture(scope="module")
def secure(kafka, tmp_path_factory):
    with secure_broker(tmp_path_factory.mktemp("secure")) as broker:
        (broker.folder / "password").write_bytes(f"{PASSWORD}\r\n".encode())
        (broker.folder / "wrong").write_text("hunter4")
        (broker.folder / "token").write_text(token("root"))
        yield broker


@pytest.fixture
def cluster(secure):
    return secure.cluster


@pytest.fixture
def call(cli, secure, topics, monkeypatch):
    """A command at its most talkative, which must not say a secret."""
    monkeypatch.chdir(secure.folder)
    monkeypatch.setenv("LPATH_SSL_PASSWORD", KEY_PASSWORD)

    def run(listener, flags, *arguments):
        address = secure.addresses.get(listener, listener)
        common = ("--topic", topics.input, "--bootstrap-servers", address, "--log-level", "debug")
        outcome = cli(*arguments, *common, *flags.split())
        assert not re.search("hunter|eyJ", outcome.out + outcome.err)
        return outcome

    return run


def token(user):
    claims = {"sub": user, "iat": int(time.time()) - 5, "exp": int(time.time()) + 3600}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims))
    return "".join(f"{part.decode().rstrip('=')}." for part in parts)


@pytest.mark.parametrize(
    ("listener", "flags"),
    [
        pytest.param("TLS", TRUST, marks=pytest.mark.long),
        ("MUTUAL", CLIENT),
        pytest.param("SASL", f"{TRUST} {ROOT} --sasl-mechanism PLAIN", marks=pytest.mark.long),
        ("SASL", f"{TRUST} {ROOT} --sasl-mechanism scram-sha-512"),
        ("BARESASL", f"--security-protocol sasl_plaintext {ROOT} --sasl-mechanism SCRAM-SHA-256"),
        ("SASL", f"{TRUST} --sasl-mechanism OAUTHBEARER --oauth-token-file token --oauth-extensions {EXTENSIONS}"),
    ],
)
def test_the_whole_job_runs_over(call, bundle, cluster, topics, tmp_path, listener, flags):
    folder = write_folder(tmp_path / "images", static_images(30))
    assert call(listener, flags, "send", folder).status == 0
    assert call(listener, flags, "run", bundle, "--exit-when-idle", 0).status == 0
    assert len(call(listener, flags, "alerts", "--no-follow", "--only", "alerts").out.splitlines()) == 30
    assert "Added 30 feature rows" in call(listener, flags, "archive", "--out", tmp_path / "log").out
    assert "30 rows: 0 mismatches" in call(listener, flags, "replay", bundle).out


def test_tokens_come_from_a_token_server(call, tmp_path):
    folder = write_folder(tmp_path, static_images(1))
    answers = [(200, {"access_token": token("root"), "expires_in": 3600})]
    with web_server(lambda request: answers[0]) as (url, requests):
        flags = f"{TRUST} {ROOT} --sasl-mechanism OAUTHBEARER --oauth-token-url {url}/token --oauth-scope kafka"
        assert call("SASL", flags, "send", folder).status == 0
        answers[0] = (401, {"error": PASSWORD})
        assert "token server" in call("SASL", flags, "send", folder).err
    assert requests[0].body == b"grant_type=client_credentials&scope=kafka"
    assert base64.b64decode(requests[0].headers["Authorization"].split()[1]) == b"root:hunter2+%24%25%3D%2Csecret"


@pytest.mark.parametrize(
    ("listener", "flags", "status", "message"),
    [
        ("SASL", f"{TRUST} {ROOT} --sasl-mechanism PLAIN --sasl-password-file wrong", 1, "Invalid username or"),
        ("SASL", f"{TRUST} {ROOT} --sasl-mechanism SCRAM-SHA-512 --sasl-password-file wrong", 1, "of 'root'"),
        ("SASL", f"{TRUST} --sasl-mechanism OAUTHBEARER --oauth-token-file wrong", 1, "refused the credentials"),
        ("BARESASL", f"--security-protocol SASL_PLAINTEXT {ROOT} --sasl-mechanism PLAIN", 1, "offers SCRAM-SHA-256"),
        ("SASL", f"--oauth-extensions {EXTENSIONS}", 2, "needs --sasl-mechanism OAUTHBEARER"),
        ("SASL", "--oauth-extensions logical_cluster=1", 2, "pairs such as"),
        ("TLS", "--ssl-cafile other-ca.pem", 1, "is not trusted"),
        ("TLS", "--security-protocol SSL", 1, "is not trusted"),
        ("TLS", "", 1, "would not talk Kafka over PLAINTEXT"),
        ("SASL", TRUST, 1, "would not talk Kafka over SSL"),
        ("ASTRAY", TRUST, 1, "would not talk Kafka over SSL"),
        ("MUTUAL", TRUST, 1, "client certificate"),
        ("MUTUAL", CLIENT.replace("client", "stranger"), 1, "client certificate"),
        ("ASTRAY", "", 1, "advertised.listeners"),
        ("MUTUAL", CLIENT.replace("client.key", "stranger.key"), 2, "its own key"),
        ("TLS", "--ssl-cafile password", 2, "certificates in PEM"),
        ("TLS", f"{TRUST} --security-protocol PLAINTEXT", 2, "would ignore the --ssl-"),
        ("SASL", ROOT, 2, "needs --sasl-mechanism"),
        ("SASL", "--sasl-mechanism PLAIN --sasl-username root", 2, "LPATH_SASL_PASSWORD"),
        ("SASL", "--sasl-password hunter2", 2, "Other users can read a command line"),
        ("SASL", "--sasl-password-file hunter2", 2, "--sasl-password-file can't be read"),
        ("root:hunter2@127.0.0.1:1", "", 2, "takes no user or password"),
        ("SASL", "--oauth-token-url http://root:hunter2@127.0.0.1:1/", 2, "without a user or password"),
    ],
)
def test_a_wrong_setting_is_named(call, monkeypatch, listener, flags, status, message):
    monkeypatch.setattr("lpath_stream.kafka.cluster.CONNECT_SECONDS", 2)
    outcome = call(listener, flags, "alerts", "--no-follow")
    assert outcome.status == status
    assert message in outcome.err.splitlines()[-1]


def test_oauth_extensions_go_with_the_token_and_a_refusal_repeats_no_token(tmp_path):
    (file := tmp_path / "token").write_text(secret := token("root"))
    security = Security(sasl_mechanism="OAUTHBEARER", oauth_token_file=file, oauth_extensions=("a=b=c", "d=e"))
    sent = get_sasl_mechanism("OAUTHBEARER")(**security.client_settings()).auth_bytes().decode()
    assert sent.split("\x01") == ["n,,", f"auth=Bearer {secret}", "a=b=c", "d=e", "", ""]
    refusal = SaslAuthenticationFailedError(f"{secret} is bad, and so is {secret.split('.')[1]}")
    assert "*** is bad, and so is ***" in str(explain_failure(ConnectionFailure("a:1", True, refusal), security))


def test_a_certificate_for_another_host_is_not_trusted(call, secure):
    outcome = call(secure.addresses["TLS"].replace("127.0.0.1", "localhost"), TRUST, "alerts", "--no-follow")
    assert "not valid for 'localhost'" in outcome.err


def test_an_encrypted_key_without_its_password_asks_no_terminal(call, monkeypatch):
    monkeypatch.delenv("LPATH_SSL_PASSWORD")
    assert "LPATH_SSL_PASSWORD" in call("MUTUAL", CLIENT, "alerts").err


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL"])
def test_a_server_that_says_nothing_is_given_up_on_and_leaves_no_thread(monkeypatch, protocol):
    monkeypatch.setattr("lpath_stream.kafka.cluster.CONNECT_SECONDS", 1)
    threads = set(threading.enumerate())
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(LPathError, match="would not talk Kafka"):
        Cluster(f"127.0.0.1:{silent.getsockname()[1]}", security=Security(protocol)).admin()
    assert set(threading.enumerate()) <= threads


def test_secrets_are_in_no_repr_and_no_inspect_output(cli, bundle, monkeypatch):
    monkeypatch.setenv("LPATH_SASL_PASSWORD", PASSWORD)
    assert "hunter" not in repr(Cluster("a:1", security=Security(ssl_password=KEY_PASSWORD, sasl_password=PASSWORD)))
    assert "hunter" not in "".join(cli("inspect", bundle, "--json", "--log-level", "debug")[1:])


def test_msk_iam_signs_with_the_aws_credentials(monkeypatch, tmp_path):
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    for name, value in {"EC2_METADATA_DISABLED": "true", "ACCESS_KEY_ID": "id", "SECRET_ACCESS_KEY": "key"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.delenv("AWS_DEFAULT_REGION", raising=False)
    security = Security(sasl_mechanism="AWS_MSK_IAM")
    with pytest.raises(UsageError, match="AWS_DEFAULT_REGION"):
        security.client_settings()
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    settings = security.client_settings()
    signed = json.loads(get_sasl_mechanism(settings["sasl_mechanism"])(host="broker", **settings).auth_bytes())
    assert re.fullmatch(r"id/\d+/eu-west-1/kafka-cluster/aws4_request", signed["x-amz-credential"])


def documented_acls(user, topics):
    """The rows of the table in the docs, so that it can't go stale."""
    page = (Path(__file__).parents[1] / "docs/reference/security.md").read_text()
    rows = re.findall(rf"^\| {user} \| (\w+) \| ([\w ]+) \| (.+?) \|", page, re.MULTILINE)
    return [
        acl(user, operation.upper(), resource.upper().replace(" ", "_"), name.rstrip("*"), name.endswith("*"))
        for operation, resource, names in rows
        for written_name in re.findall("`(.+?)`", names)
        for name in [re.sub(r"^T\b", topics.input, re.sub(r"^G\b", topics.default_group, written_name))]
    ]


def grant(cluster, acls):
    with closing(cluster.admin()) as admin:
        assert not admin.create_acls(acls)["failed"]
        wait_until(lambda: set(acls) <= set(admin.describe_acls(EVERY_ACL)[0]))  # the broker hears of them later


def as_user(secure, user):
    security = Security(
        None, secure.folder / "ca.pem", sasl_mechanism="PLAIN", sasl_username=user, sasl_password=PASSWORD
    )
    return Cluster(secure.addresses["SASL"], security=security)


def create_outputs(cluster, topics):
    with TopicAdmin(cluster) as admin:
        for name in topics.outputs:
            admin.ensure(name, 3)


def test_the_documented_acls_are_enough(call, bundle, cluster, topics, tmp_path):
    def as_a(user, *arguments):
        grant(cluster, documented_acls(user, topics))
        return call("SASL", f"{TRUST} {ROOT} --sasl-mechanism PLAIN --sasl-username {user}", *arguments)

    create_outputs(cluster, topics)
    assert as_a("sender", "send", write_folder(tmp_path / "images", static_images(5))).status == 0
    assert as_a("worker", "doctor", bundle).status == 0
    assert as_a("worker", "run", bundle, "--exit-when-idle", 0).status == 0
    assert len(as_a("reader", "alerts", "--no-follow").out.splitlines()) == 5
    assert "Added 5 feature rows" in as_a("reader", "archive", "--out", tmp_path / "log").out
    assert as_a("reader", "replay", bundle).status == 0


def test_doctor_warns_that_cameras_need_the_control_topic(secure, cluster, topics):
    create_outputs(cluster, topics)
    grant(cluster, documented_acls("worker", topics))
    config, diagnosis = WorkerConfig(topics, topics.default_group), Diagnosis()
    check_cluster(diagnosis, as_user(secure, "worker"), config, camera_monitor().bundle.detector)
    check_cluster(diagnosis, cluster, config, camera_monitor().bundle.detector)
    denied, allowed = (check for check in diagnosis.checks if check.name == "control")
    assert (denied.status, allowed.status) == ("warning", "ok")
    assert f"denies Read on the topic {topics.control!r}" in denied.message


@pytest.mark.parametrize(
    "withheld",
    [
        pytest.param(at, marks=[pytest.mark.long] * bool(at % 4))
        for at in range(len(documented_acls("worker", Topics("t"))))
    ],
)
def test_the_worker_needs_each_documented_acl_and_says_so(monitor, secure, cluster, topics, withheld):
    create_outputs(cluster, topics)
    ids = produce(cluster, topics.input, mixed_values(10) + [b"no image"] * 20, partition=0)  # an incident, too
    acls = documented_acls("worker", topics)
    missing = acls.pop(withheld)
    grant(cluster, acls)
    login = {name: value for name, value in asdict(as_user(secure, "worker").security).items() if value}
    checks = doctor(monitor, topics.input, bootstrap_servers=secure.addresses["SASL"], **login).checks
    (failure,) = [c.message for c in checks if c.status == "failed" and c.name != "messages"]  # those are no images
    assert "ACL" in failure
    assert missing.resource_pattern.resource_name in failure
    with pytest.raises(LPathError, match=r"ACL|must allow Write"):
        drain(monitor, as_user(secure, "worker"), topics, session_timeout=2, batch=BatchLimits(wait_ms=200))
    assert written(cluster, topics).rows == []
    grant(cluster, [missing])
    drain(monitor, as_user(secure, "worker"), topics)
    assert_each_once(cluster, topics, ids)


def test_a_follower_that_may_not_read_stops_instead_of_waiting(call, cluster, topics):
    create_outputs(cluster, topics)
    grant(cluster, [acl("reader", "DESCRIBE", "TOPIC", topics.input, prefixed=True)])
    outcome = call("SASL", f"{TRUST} {ROOT} --sasl-mechanism PLAIN --sasl-username reader", "alerts")
    assert outcome.status == 1
    assert "ACLs" in outcome.err
