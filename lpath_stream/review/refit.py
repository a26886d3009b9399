"""`refit` makes a new bundle from an old one and labels. It needs no training, and none of the original images."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import ImageError, UsageError
from lpath_stream.inputs.preprocessing import Pixels
from lpath_stream.inputs.sources.reading import Source
from lpath_stream.log.columns import embeddings_of, statistics_of
from lpath_stream.log.labels import ImageKey, Label
from lpath_stream.log.reader import open_log
from lpath_stream.log.reader.filtered import FilteredLog
from lpath_stream.log.reader.protocol import LogReader, readable_rows
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.schema import BULKY_COLUMNS, FEATURES
from lpath_stream.model.bundle import Bundle
from lpath_stream.model.labelled import LabelledRows, Refit, key_for, key_for_logged
from lpath_stream.model.monitor import AnyBundle, Monitor, as_bundle, as_monitor
from lpath_stream.scoring.fine_images import LEAST_FOR_A_KIND
from lpath_stream.scoring.marked_view import LEAST_REAL
from lpath_stream.scoring.refitting import can_weigh_views, flagged_when_held_out, refitted
from lpath_stream.scoring.scorer import MAX_SCORE
from lpath_stream.settings.commands import REFIT
from lpath_stream.settings.keywords import Place, RefitKeywords
from lpath_stream.settings.options import with_defaults

log = get_logger(__name__)

BATCH_SIZE = 64


def refit(
    bundle: AnyBundle,
    log_dir: Place | None = None,
    *,
    fine: Source | None = None,
    real: Source | None = None,
    **keywords: Unpack[RefitKeywords],
) -> Bundle:
    """Learns from the labels of a log (or a `topic`), and from images that are `fine` or `real`.

    They add to those that `bundle` has learned from. `save` the result; its `refit` compares it with `bundle`.
    """
    settings, parent = with_defaults("refit", REFIT, keywords), as_bundle(bundle)
    parent.check_recalibration()
    has_log, sources = bool(log_dir or settings.topic), {False: fine, True: real}
    has_images = fine is not None or real is not None
    if not has_log and not has_images:
        raise UsageError("This needs labels: give the LOG_DIR or --topic that you reviewed, or --fine or --real.")
    labelled = parent.labelled or _no_rows(parent)
    if has_images:
        monitor = as_monitor(bundle if isinstance(bundle, Monitor) else parent, settings.device)
        labelled = labelled.then(_from_sources(monitor, sources))
    if has_log:
        labelled = _with_log(
            labelled,
            parent,
            FilteredLog(open_log(log_dir, settings), Selection.of_settings(settings)),
            is_only_source=not has_images,
        )
    return refit_on(parent, labelled)


def refit_on(parent: Bundle, labelled: LabelledRows) -> Bundle:
    scorer, rate = parent.scorer, parent.false_alarm_rate
    if (is_blank := scorer.scores(labelled.rows, labelled.embeddings) == MAX_SCORE).any():
        log.warning("Left out blank frames, which are flagged whatever their label", count=int(is_blank.sum()))
        if not len((labelled := labelled[~is_blank]).rows):
            raise UsageError("Every labelled image is a blank frame, so there is nothing to learn. Label others.")
    rows, is_real, embeddings = labelled.rows, labelled.is_real, labelled.embeddings
    if is_real.any() and not can_weigh_views(scorer):
        cure = "Refit before you recalibrate by source" if scorer.by_source else "Recalibrate it first, or fit again"
        log.warning(f"This bundle can't learn to catch more from the images marked real. {cure}.")
    elif 0 < is_real.sum() < LEAST_REAL:
        log.warning(f"To learn to catch more, it needs {LEAST_REAL} images marked real; ten do much better.")
    if 0 < (~is_real).sum() < LEAST_FOR_A_KIND:
        log.warning(
            f"Under {LEAST_FOR_A_KIND} images marked fine excuse only their near copies. Mark more of their kind."
        )
    before = scorer.judge(rows, rate, None, embeddings).is_ood
    after = flagged_when_held_out(scorer, rows, is_real, rate, embeddings)
    fine, real = (
        {"images": int(alike.sum()), "before": int(before[alike].sum()), "after": int(after[alike].sum())}
        for alike in (~is_real, is_real)
    )
    record = Refit(parent.model_id, parent.lineage, fine, real)
    return replace(parent, scorer=refitted(scorer, rows, is_real, embeddings), refit=record, labelled=labelled)


def _no_rows(bundle: Bundle) -> LabelledRows:
    scorer = bundle.scorer
    rows, embeddings = (
        np.empty((0, len(scorer.statistics)), np.float32),
        np.empty((0, scorer.embedding_length), np.int8),
    )
    return LabelledRows.of([], rows, [], embeddings)


def _from_sources(monitor: Monitor, sources: dict[bool, Source | None]) -> LabelledRows:
    measured, keys, labels, first_seen = [], [], [], dict[bytes, tuple[bool, str]]()
    for is_real, source in sources.items():
        images = iter(()) if source is None else _pixels(monitor, source, "real" if is_real else "fine")
        while batch := list(islice(images, BATCH_SIZE)):
            measured.append(monitor.measure(np.array([pixels for _, pixels in batch])))
            for name, pixels in batch:
                keys.append(key_for(pixels.tobytes()))
                labels.append(is_real)
                if (first := first_seen.setdefault(keys[-1], (is_real, name)))[0] != is_real:
                    raise UsageError(f"The fine {first[1]!r} and the real {name!r} are the same image. Remove one.")
    rows, embeddings = map(np.concatenate, zip(*measured, strict=True))
    return LabelledRows.of(keys, rows, labels, embeddings)


def _pixels(monitor: Monitor, source: Source, label: str) -> Iterator[tuple[str, Pixels]]:
    is_empty = True
    for item in tqdm(
        monitor.read(source, in_any_order=True), label, unit=" images", leave=False, disable=None, delay=1
    ):
        try:
            yield item.id, monitor.bundle.preprocessing.pixels(item.image())
            is_empty = False
        except ImageError as error:
            log.warning(f"Left out {item.id!r}: {error}", error=error.code)
    if is_empty:
        raise UsageError(f"No image of --{label} could be read. Check that source, and any warning above.")


def _with_log(earlier: LabelledRows, bundle: Bundle, reader: LogReader, is_only_source: bool) -> LabelledRows:
    """Applies a log's labels to the earlier ones. If it is the only source of labels, it must change something."""
    labels = reader.read_labels().marks
    wanted = {label.image: label for label in labels if label.label}
    labelled = _logged_rows(bundle, reader, wanted) if wanted else None
    taken_back = {key_for_logged(label.image_sha256) for label in labels if not label.label}
    if is_only_source and labelled is None and len(earlier.without(taken_back).keys) == len(earlier.keys):
        raise UsageError(
            f"None of the {len(wanted):,} labelled images has a row of this bundle in the log. Give the bundle that "
            "scored them, and a log that reaches back to them."
            if wanted
            else "This log has no labels. Make some with `lpath-stream review`, on the same LOG_DIR or --topic."
        )
    if wanted:
        log.warning("Left out labels whose rows are not in the log, or are another model's", count=len(wanted))
    return earlier.without(taken_back).then(_no_rows(bundle) if labelled is None else labelled)


def _logged_rows(bundle: Bundle, reader: LogReader, wanted: dict[ImageKey, Label]) -> LabelledRows | None:
    """Finds the labelled images' rows, in the order of labelling. Each that it finds is removed from `wanted`."""
    ids, lineage = pa.array([key.id for key in wanted], pa.string()), pa.array(bundle.lineage)
    labels: list[Label] = []
    statistics, embeddings, length = [], [], bundle.scorer.embedding_length
    for part in readable_rows(reader.read(BULKY_COLUMNS), FEATURES):
        rows = part.filter(pc.and_(pc.is_in(part["id"], ids), pc.is_in(part["model_id"], lineage)))
        found = [wanted.pop(ImageKey(**key), None) for key in rows.select(ImageKey._fields).to_pylist()]
        if any(found):
            labels += filter(None, found)
            rows = rows.filter([bool(label) for label in found])
            statistics.append(statistics_of(rows, bundle.scorer.statistics))
            embeddings.append(embeddings_of(rows, length))
    if not labels:
        return None
    keys, is_real = (
        [key_for_logged(label.image_sha256) for label in labels],
        [label.label == "real" for label in labels],
    )
    labelled = LabelledRows.of(keys, np.concatenate(statistics), is_real, np.concatenate(embeddings))
    return labelled[np.array(sorted(range(len(labels)), key=lambda index: labels[index].labelled_at))]
