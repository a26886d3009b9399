"""Finds Java and Apache Kafka's jars, in KAFKA_HOME or in a cache that Maven fills, and archives their classes."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError

log = get_logger(__name__)

KAFKA_VERSION = "4.2.2"  # 4.3 and 4.4.0 can lose the end of a transaction in a crash: KAFKA-20734
ARTIFACTS = (
    ("org.apache.kafka", "kafka_2.13", KAFKA_VERSION),
    ("org.apache.kafka", "kafka-tools", KAFKA_VERSION),
    ("org.apache.logging.log4j", "log4j-slf4j-impl", "2.25.5"),  # the version of Kafka's own log4j-core
)
LEAST_JAVA = 17
MAVEN_SECONDS = 900
HOW_TO_INSTALL = (
    f"Install Java {LEAST_JAVA} or newer and Maven (apt install default-jre-headless maven, or "
    "brew install maven), or install Java and set KAFKA_HOME to an unpacked Apache Kafka 4."
)

CLASS_LIST = "classes.txt"


class KafkaUnavailableError(LPathError):
    """Apache Kafka is not available on this machine."""


@dataclass(frozen=True)
class KafkaInstall:
    java: str
    jars: Path
    is_ours: bool = True  # in our cache, and not the user's KAFKA_HOME

    def command(self, main_class: str, *arguments: str, java_options: tuple[str, ...] = ()) -> list[str]:
        return [self.java, *java_options, "-cp", str(self.jars / "*"), main_class, *arguments]


class ClassArchive:
    """Manages a Java class-data sharing archive, with which Kafka starts in little over half the CPU time.

    It is kept beside the jars that Maven fetched. None is written to KAFKA_HOME, which belongs to the user.
    """

    def __init__(self, kafka: KafkaInstall) -> None:
        java = Path(kafka.java).resolve()
        build = hashlib.sha256(f"{java} {java.stat().st_mtime}".encode()).hexdigest()[:8]  # valid for one JVM
        self._kafka = kafka
        self._path = Path(f"{kafka.jars}-{build}.jsa")

    def java_options(self) -> tuple[str, ...]:
        if self._path.exists():
            return (f"-XX:SharedArchiveFile={self._path}",)
        return (f"-XX:DumpLoadedClassList={CLASS_LIST}",) if self._kafka.is_ours else ()

    def make_once(self, folder: Path) -> None:
        """Archives the classes that the broker in `folder` has loaded. If that fails, Kafka only starts more slowly."""
        if self._path.exists() or not self._kafka.is_ours:
            return
        with (
            suppress(OSError, subprocess.SubprocessError),
            FileLock(f"{self._path}.lock", timeout=0),
            tempfile.TemporaryDirectory(dir=self._path.parent) as work,
        ):
            whole_lines = (folder / CLASS_LIST).read_text().rpartition("\n")[0]
            Path(work, CLASS_LIST).write_text(f"{whole_lines}\n")
            options = ("-XX:+UseSerialGC", f"-XX:SharedClassListFile={CLASS_LIST}", "-XX:SharedArchiveFile=draft")
            command = self._kafka.command("-Xshare:dump", java_options=options)
            subprocess.run(command, cwd=work, capture_output=True, check=True)
            Path(work, "draft").rename(self._path)


def find_kafka() -> KafkaInstall:
    java = _find_java()
    if home := os.environ.get("KAFKA_HOME"):
        jars = Path(home).expanduser().absolute() / "libs"
        if not any(jars.glob("kafka_2.*.jar")):
            raise KafkaUnavailableError(
                f"KAFKA_HOME is {home!r}, which has no libs/kafka_2.*.jar. "
                "Point it at an unpacked Apache Kafka 4, or unset it."
            )
        return KafkaInstall(java, jars, is_ours=False)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "lpath-stream"
    jars = cache / f"kafka-{KAFKA_VERSION}"
    if not jars.is_dir():
        _resolve_with_maven(jars)
    return KafkaInstall(java, jars)


def _find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = (home and shutil.which("java", path=Path(home) / "bin")) or shutil.which("java")
    # macOS has a `java` even without Java, so the version is what tells.
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', banner)
    if not java or not version:
        raise KafkaUnavailableError(f"Apache Kafka needs Java, and none was found. {HOW_TO_INSTALL}")
    if int(version[1]) < LEAST_JAVA:
        raise KafkaUnavailableError(f"{java} is too old for Apache Kafka. {HOW_TO_INSTALL}")
    return java


def _resolve_with_maven(jars: Path) -> None:
    maven = shutil.which("mvn")
    if maven is None:
        raise KafkaUnavailableError(f"Apache Kafka is fetched with Maven, and none was found. {HOW_TO_INSTALL}")
    jars.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{jars}.lock"), tempfile.TemporaryDirectory(dir=jars.parent) as work:
        if jars.is_dir():  # another process got there first
            return
        log.info("Downloading Apache Kafka with Maven, once (55 MB)", version=KAFKA_VERSION, to=str(jars))
        Path(work, "pom.xml").write_text(_pom())
        goal = ["dependency:copy-dependencies", "-DoutputDirectory=libs", "-DincludeScope=runtime"]
        try:
            subprocess.run([maven, "-B", "-q", *goal], cwd=work, capture_output=True, check=True, timeout=MAVEN_SECONDS)
        except subprocess.SubprocessError as error:
            said = (getattr(error, "stdout", None) or b"").decode(errors="replace").strip()[:400]
            raise KafkaUnavailableError(
                "Maven could not download Apache Kafka. Check the network, or set KAFKA_HOME to an "
                f"unpacked Apache Kafka 4. Maven said: {said or 'nothing'}"
            ) from error
        Path(work, "libs").rename(jars)


def _pom() -> str:
    def coordinates(group: str, artifact: str, version: str) -> str:
        return f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version>"

    dependencies = "".join(f"<dependency>{coordinates(*entry)}</dependency>" for entry in ARTIFACTS)
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{coordinates('lpath-stream', 'broker', '1')}"
        f"<dependencies>{dependencies}</dependencies></project>"
    )
