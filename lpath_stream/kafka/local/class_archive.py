"""Java's class-data sharing: with its classes parsed ahead, Kafka starts on little over half the CPU time."""

import hashlib
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from lpath_stream.kafka.local.jars import KafkaInstall

CLASS_LIST = "classes.txt"


class ClassArchive:
    """Manages a Java class-data sharing archive, with which Kafka starts in little over half the CPU time.

    It is kept beside the jars that Maven fetched. None is written to KAFKA_HOME, which belongs to the user.
    """

    def __init__(self, kafka: KafkaInstall) -> None:
        java = Path(kafka.java).resolve()
        build = hashlib.sha256(f"{java} {java.stat().st_mtime}".encode()).hexdigest()[:8]  # valid for one JVM
        self._kafka, self._path = kafka, Path(f"{kafka.jars}-{build}.jsa")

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
