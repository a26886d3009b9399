"""Erases one source, customer or request from an archive."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Unpack

from lpath_stream.audit.erasure.in_kafka import forget_sources, what_remains
from lpath_stream.audit.erasure.rewriting import Rewriter
from lpath_stream.audit.erasure.subjects import Subjects
from lpath_stream.common.stored import stored_as
from lpath_stream.common.wording import count, plain
from lpath_stream.errors import UsageError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.log.archive.checkpoint import CHECKPOINT, Checkpoint
from lpath_stream.log.archive.stores import open_store
from lpath_stream.log.archive.writer import UNREADABLE, Archive
from lpath_stream.log.labels import LABELS
from lpath_stream.log.reader.archive import ArchiveLog
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.schema import DEAD_LETTERS, EVIDENCE, FEATURES, INCIDENTS, PREVIEWS, SNAPSHOT
from lpath_stream.log.signing import SigningKey, load_signing_key
from lpath_stream.log.topic_names import Topics
from lpath_stream.model.labelled import key_for_logged
from lpath_stream.model.monitor import load_bundles
from lpath_stream.operations.archive import Copying, archive_topics
from lpath_stream.settings.commands import ERASE
from lpath_stream.settings.keywords import EraseKeywords, Place
from lpath_stream.settings.options import with_defaults
from lpath_stream.settings.parsers import place

UNNEEDED = ("look", "embedding", SNAPSHOT, "reasons", "region", *PREVIEWS)
WITHOUT_KAFKA = (
    "Kafka and the worker were not touched, and records that are not archived yet will come. Give --topic for those."
)


@stored_as("is_dry_run rows dead_letters incidents pictures labels samples bundles remains")
@dataclass
class Erasure:
    """Counts what `erase` removed. `str` says it in sentences."""

    is_dry_run: bool
    rows: int
    dead_letters: int
    incidents: int
    pictures: int
    labels: int
    samples: int
    bundles: list[str] = field(default_factory=list)  # the model ids of those given that have learned from the images
    remains: list[str] = field(default_factory=list)  # sentences on what it could not reach

    def __str__(self) -> str:
        counts = (self.rows, self.dead_letters, self.incidents, self.pictures, self.labels, self.samples)
        nouns = ("feature row", "dead letter", "incident message", "picture", "label", "random sample")
        found = ", ".join(count(number, noun) for number, noun in zip(counts, nouns, strict=True) if number)
        verb = "Would erase" if self.is_dry_run else "Erased"
        first = f"{verb} {found}." if found else "Nothing in this archive matches. Check the spelling, capitals too."
        return "\n".join(map(plain, [first, *self.remains]))


def erase(log_dir: Place, **keywords: Unpack[EraseKeywords]) -> Erasure:
    """Removes the selected records' content from an archive, for good. The keywords are the flags of `erase`."""
    settings = with_defaults("erase", ERASE, keywords)
    selection, where = Selection.of_settings(settings), place(log_dir)
    if selection == Selection():
        raise UsageError("Say what to erase, with --source, --key, --id, --header or --where.")
    if not (settings.signing_key or settings.dry_run):
        raise UsageError("An erasure must be signed. Give --signing-key; `lpath-stream keygen` makes one.")
    if not (store := open_store(where)).is_file(CHECKPOINT):
        raise UsageError(f"{store.name!r} has no {CHECKPOINT}. Give the folder that `archive --out` wrote.")
    key = None if settings.dry_run else load_signing_key(settings.signing_key)
    bundles = load_bundles(settings.bundles) if settings.bundles else None
    remains = list(_in_kafka(settings, where, selection, key)) if settings.topic else [WITHOUT_KAFKA]
    with ExitStack() as stack:
        archive = stack.enter_context(Archive(where, key)) if key else None
        subjects = Subjects.among(ArchiveLog(where).read(UNNEEDED), selection)
        rewriter = Rewriter(archive.store if archive else store, subjects, archive.checkpoint if archive else None, key)
        rewriter.run()
    counts = rewriter.counts
    sealed = (counts[FEATURES], counts[DEAD_LETTERS], counts[INCIDENTS])
    erasure = Erasure(settings.dry_run, *sealed, counts[EVIDENCE], counts["labels"], counts["samples"])
    keys = {key_for_logged(image.image_sha256) for image in subjects.images}
    erasure.bundles = [
        one.model_id for one in bundles or () if one.labelled and keys & set(map(bytes, one.labelled.keys))
    ]
    if erasure.bundles:
        remains.append(
            f"These refitted bundles hold their statistics: {', '.join(erasure.bundles)}. "
            "Refit the bundle that `fit` wrote again."
        )
    elif rewriter.marked and bundles is None:
        remains.append(
            f"A bundle that was refitted on this log holds the statistics of up to "
            f"{count(len(rewriter.marked), 'image')} of them. "
            "--bundles names which."
        )
    if counts["snapshots"]:
        remains.append("A camera's later verdicts depend on these frames, so only --public-key will verify those.")
    if store.exists(LABELS) and Checkpoint(store).ledger.only("expiry"):
        remains.append("Labels of days that have expired remain: they name only a record's id and its image's hash.")
    if store.exists(UNREADABLE):
        remains.append(f"{UNREADABLE}/ holds messages that can't be read. Look through it by hand.")
    erasure.remains = remains
    return erasure


def _in_kafka(settings: SimpleNamespace, where: Place, selection: Selection, key: SigningKey | None) -> Iterator[str]:
    """Archives first what Kafka still has, and then the worker's answer, so that neither comes back later."""
    cluster, topics = Cluster.of(settings), Topics(settings.topic, settings.output_prefix)
    if not any(name.startswith(f"{topics.features}/") for name in Checkpoint(open_store(place(where))).offsets):
        raise UsageError(f"This is no archive of {topics.features}. Check --topic and --output-prefix.")
    if key:
        archive_topics(cluster, topics, place(where), Copying(key=key), threading.Event())
        sources = Subjects.among(ArchiveLog(place(where)).read(UNNEEDED), selection).sources
        yield from forget_sources(cluster, topics, settings.group or topics.default_group, sources)
        _, gaps = archive_topics(cluster, topics, place(where), Copying(key=key), threading.Event())
        yield from (f"The archive has a gap: {gap}." for gap in gaps[:1])
    yield "Kafka can't delete single records:"
    yield from (f"  {line}" for line in what_remains(cluster, topics))
