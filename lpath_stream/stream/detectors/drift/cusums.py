"""Runs the drift tests of several sources side by side, and opens and closes an incident for each cause."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.rows import Floats
from lpath_stream.stream.cusum import FULL_WEIGHT, NAT, RECOVERY_SHARE, Evidence, Grades, running_sums
from lpath_stream.stream.detectors.drift import clusters, runs
from lpath_stream.stream.detectors.drift.baselines import SourceBaselines
from lpath_stream.stream.detectors.drift.events import P_VALUE_TESTS
from lpath_stream.stream.detectors.drift.runs import TOP_GRADE, Segments
from lpath_stream.stream.detectors.drift.sample_weight import CAUTION, left_in_block
from lpath_stream.stream.detectors.drift.signs import STRONG_GRADE
from lpath_stream.stream.detectors.drift.suite import NAMED_FIRST, Suite
from lpath_stream.stream.incidents import Extent

# A camera that stands still adds nothing, unless what it shows is rare; and it must be able to recover.
LEAST_RARE_WEIGHT, LEAST_RECOVERY_WEIGHT = FULL_WEIGHT // 256, FULL_WEIGHT // 32
RARE_TESTS, OF_A_TENTH = slice(2), 1  # of P_VALUE_TESTS
# An image that an open incident explains counts against any other, since some such images are always misread.
EXPLAINED, EXPLAINED_IN_GENERAL = -NAT // FULL_WEIGHT // 2, -6 * NAT // FULL_WEIGHT
# Parts of the threshold. When a general test fires, a named cause whose own sum has reached the first gets the blame.
BLAMED_FROM, EXAMPLES_FROM = 1 / 3, 1 / 5
SAME_ONSET = 0.5  # a run that covers this share of the images since the last opening began with that change
SIGNALS_RUN = len(P_VALUE_TESTS)  # the signals' tests share one run, which comes after those of the p-values


class Images(NamedTuple):
    """Holds the images source by source, along the last axis."""

    signals: Floats
    steps: Floats  # the signals' differences from the image before
    scores: Floats
    p_values: Floats
    signs: Grades
    is_familiar: NDArray[np.bool_]  # it has a strong sign, and has come before
    cluster_outcomes: NDArray[np.intp]
    times: NDArray[np.int64]
    places: NDArray[np.int64]  # (2, images)


class Change(NamedTuple):
    source: int
    image: int
    cause: str
    extent: Extent | None = None  # of an opening
    lacking: Evidence | None = None  # how far each general test was from the threshold, if one of them opened it


class DriftTests:
    def __init__(
        self,
        suite: Suite,
        baselines: SourceBaselines,
        named: NDArray[Any],
        is_open: NDArray[np.bool_],
        threshold: int,
        may_be_late: bool,
    ) -> None:
        """`named` holds each source's record of the named tests, and `is_open` is (sources, causes).

        Where images `may_be_late`, as from a partition that lags, those from before an onset say nothing of recovery.
        """
        self._may_be_late = may_be_late
        self._suite, self._baselines, self._threshold = suite, baselines, threshold
        self._general, self._named, self._is_open = baselines.memories, named, is_open

    def changes(self, images: Images, counts: NDArray[np.intp]) -> Iterator[Change]:
        """Yields each opening and closing. `counts` are the numbers of images of each source."""
        stops = counts.cumsum()
        nexts = stops - counts
        parts: list[NDArray[Any]] = [np.ascontiguousarray(part) for part in images]  # or each `take` would copy it all
        while len(live := np.flatnonzero(nexts < stops)):  # a round takes each to its block's end, or to a change
            lengths = np.minimum(stops[live] - nexts[live], left_in_block(self._general["seen"][live]))
            starts = lengths.cumsum() - lengths
            chosen = np.repeat(nexts[live] - starts, lengths) + np.arange(lengths.sum())
            ends, turns = self._round(Images(*(part.take(chosen, -1) for part in parts)), live, starts, lengths)
            nexts[live] += ends + 1 - starts
            for place in np.flatnonzero(turns.any(axis=0)).tolist():
                yield from self._apply_turns(int(live[place]), int(chosen[ends[place]]), turns[:, place])

    def _round(
        self, images: Images, live: NDArray[np.intp], starts: NDArray[np.intp], lengths: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Returns the last image that each source took, and the causes whose tests turn there, as (causes, sources)."""
        suite, count = self._suite, len(images.scores)
        owners, indices = np.repeat(np.arange(len(live)), lengths), np.arange(count)
        hits, grades = suite.events.hits(images.signals), suite.events.grades(images.p_values)
        is_open = self._is_open[live[owners]].T
        earlier = np.hstack([self._general["sums"][live], self._named["sums"][live]]).T
        sums = running_sums(earlier, self._evidence(images, hits, grades, live, owners, is_open), starts)

        turns = np.zeros_like(is_open)
        if is_open.any() or sums.max() >= self._threshold:
            has_recovered = np.minimum.reduceat(sums, suite.first_tests) >= RECOVERY_SHARE * self._threshold
            turns = np.where(is_open, has_recovered, np.maximum.reduceat(sums, suite.first_tests) >= self._threshold)
        first_turns = np.minimum.reduceat(np.where(turns.any(axis=0), indices, count), starts)
        ends = np.minimum(first_turns, starts + lengths - 1)
        segments = Segments(starts, ends, owners, indices <= ends[owners])

        self._general["sums"][live] = sums[: suite.events.tests, ends].T
        self._named["sums"][live] = sums[suite.named_tests, ends].T
        self._named["since_opening"][live] += ends + 1 - starts
        self._advance_runs(images, sums, hits, grades, live, segments, is_open)
        teaches = segments.is_taken & ~is_open.any(axis=0)  # a fault must not teach what is usual
        self._baselines.learn(live, starts, teaches, hits, images.steps)
        return ends, turns[:, ends]

    def _evidence(
        self,
        images: Images,
        hits: NDArray[np.bool_],
        grades: Grades,
        live: NDArray[np.intp],
        owners: NDArray[np.intp],
        is_open: NDArray[np.bool_],
    ) -> Evidence:
        """Returns the weighted evidence, as (tests, images). Where a test's cause is open, it is of recovery."""
        suite = self._suite
        miss, hit = np.array([self._baselines.evidence[source] for source in live.tolist()]).transpose(1, 2, 0)
        if len(live) > 1:
            miss, hit = miss[:, owners], hit[:, owners]
        # A few odd images that keep coming back must not open an incident, but they may keep one open.
        signs = np.where(images.is_familiar & ~is_open[suite.cause_of_sign], STRONG_GRADE - 1, TOP_GRADE)
        signs = np.minimum(images.signs, signs)
        parts: list[Evidence] = [
            suite.events.by_grade[:, grades],
            np.where(hits, np.asarray(hit), np.asarray(miss)),
            np.take_along_axis(suite.by_grade, signs[suite.sign_of_test], axis=1),
        ]
        if suite.reference:
            parts.append(suite.by_outcome[is_open[-1].astype(np.intp), images.cluster_outcomes])
        evidence: Evidence = np.vstack(parts)

        weights = np.where(images.scores > suite.events.far_score, FULL_WEIGHT, self._general["weight"][live[owners]])
        rare_weights = np.maximum(weights, LEAST_RARE_WEIGHT)
        if not is_open.any():
            evidence[RARE_TESTS] *= rare_weights
            evidence[RARE_TESTS.stop :] *= weights
            return evidence

        is_explained = ((images.signs > 0) & is_open[suite.cause_of_sign]).any(axis=0)
        onset = np.where(is_explained, EXPLAINED, evidence)
        onset[:SIGNALS_RUN, is_explained] = EXPLAINED_IN_GENERAL
        onset[suite.signal_tests, is_open[NAMED_FIRST:].any(axis=0)] = EXPLAINED  # any cause moves many statistics
        onset[RARE_TESTS] *= rare_weights
        onset[RARE_TESTS.stop :] *= weights
        recovery = -evidence * np.clip(CAUTION * weights, LEAST_RECOVERY_WEIGHT, FULL_WEIGHT)
        if self._may_be_late:
            recovery[:, images.times < self._named["onset"][live[owners]]] = 0
        return np.where(is_open[suite.cause_of_test], recovery, onset)

    def _advance_runs(
        self,
        images: Images,
        sums: Evidence,
        hits: NDArray[np.bool_],
        grades: Grades,
        live: NDArray[np.intp],
        segments: Segments,
        is_open: NDArray[np.bool_],
    ) -> None:
        suite, signal_sums = self._suite, sums[self._suite.signal_tests]
        # The highest of so many sums is seldom zero, so their run lasts while it is above what chance gives.
        highest = signal_sums.max(axis=0) - round(NAT * math.log(len(signal_sums)))
        leader_hits = hits[signal_sums.argmax(axis=0), np.arange(len(highest))] if highest.max() > 0 else highest > 0
        heights = np.vstack([sums[:SIGNALS_RUN], highest, sums[suite.named_tests]])
        heights[is_open[np.append([0] * (SIGNALS_RUN + 1), suite.cause_of_test[suite.named_tests])]] = 0
        by_run = [*[grades] * SIGNALS_RUN, np.where(leader_hits, TOP_GRADE, 0), images.signs[suite.sign_of_test]]
        if suite.reference:
            by_run.append(
                np.where(images.cluster_outcomes >= clusters.HIT, TOP_GRADE, images.signs[suite.cluster_sign])
            )
        run_grades, own = np.vstack(by_run), self._named["runs"][live]
        runs.advance(own, segments, heights > 0, run_grades, images.times, images.places.T)
        is_example = (heights >= EXAMPLES_FROM * self._threshold) & (run_grades > 0)
        if is_example.any():
            earlier = np.roll(heights, 1, axis=1)
            earlier[:, segments.starts] = self._named["heights"][live].T
            runs.keep_examples(own, segments, is_example & (heights > earlier), images.places.T)
        self._named["runs"][live], self._named["heights"][live] = own, heights[:, segments.ends].T

    def _apply_turns(self, source: int, image: int, turns: NDArray[np.bool_]) -> Iterator[Change]:
        """Closes the causes that have recovered, and opens one at most, so that each opening has an id of its own."""
        suite, is_open, general, named = self._suite, self._is_open[source], self._general[source], self._named[source]
        sums, is_absorbed = np.append(general["sums"], named["sums"]), named["is_absorbed"]
        test = self._blamed_test(np.where(is_open[suite.cause_of_test], 0, sums)) if (turns & ~is_open).any() else None
        for closed in np.flatnonzero(turns & is_open & ~is_absorbed).tolist():
            yield Change(source, image, suite.causes[closed])
        is_open &= ~turns
        # An absorbed cause that outlasts every incident must open one of its own.
        if not (is_open & ~is_absorbed).any():
            is_open[:] = False
        is_absorbed &= is_open
        if test is not None:
            cause = suite.cause_of_test[test]
            lacking, own = np.maximum(self._threshold - sums, 0), suite.cause_of_test == cause
            if self._is_same_change(named, is_open & ~is_absorbed, test):
                is_absorbed[cause] = True
            else:
                yield Change(
                    source, image, suite.causes[cause], self._extent(named, test), None if cause else lacking[own]
                )
                named["since_opening"] = 0
            if cause and not is_open[0] and sums[: suite.events.tests].max() >= BLAMED_FROM * self._threshold:
                is_open[0] = is_absorbed[0] = True  # the general tests see it too, and can't tell it from another
                own |= suite.cause_of_test == 0
            is_open[cause] = True
            sums[own], sums[test] = lacking[own], 0  # each must now give back what it had gathered
        sums[~is_open[suite.cause_of_test]] = 0  # they gathered evidence from the same images
        general["sums"], named["sums"] = np.split(sums, [suite.events.tests])
        named["runs"] = named["heights"] = 0
        self._baselines.set_open(source, bool(is_open.any()))

    def _is_same_change(self, named: Any, has_incident: NDArray[np.bool_], test: int) -> bool:
        """A change that has a name in only some of its images also looks like `other`. It must page once."""
        involves_other = has_incident[0] or (has_incident.any() and self._suite.cause_of_test[test] == 0)
        return bool(involves_other and self._run_of(named, test)["images"] >= SAME_ONSET * named["since_opening"])

    def _run_of(self, named: Any, test: int) -> Any:
        general = self._suite.events.tests
        return named["runs"][min(test, SIGNALS_RUN) if test < general else SIGNALS_RUN + 1 + test - general]

    def _blamed_test(self, sums: Evidence) -> int:
        first_named = self._suite.events.tests
        named = first_named + int(sums[first_named:].argmax())
        return named if sums[named] >= BLAMED_FROM * self._threshold else int(sums.argmax())

    def _extent(self, named: Any, test: int) -> Extent:
        suite, events, run = self._suite, self._suite.events, self._run_of(named, test)
        if test < SIGNALS_RUN:
            return runs.extent_of(run, events.levels, may_be_all=test != OF_A_TENTH)
        if test < events.tests:  # an image can be affected without crossing the limit
            frequency = events.norm.baseline.beyond.ravel()[test - SIGNALS_RUN] / len(events.norm.calibration.scores)
            return runs.extent_of(run, np.full(TOP_GRADE, frequency), may_be_all=True)
        test -= events.tests
        sign = suite.sign_of_test[test] if test < len(suite.sign_of_test) else suite.cluster_sign
        return runs.extent_of(run, suite.signs.frequencies[sign], may_be_all=False)
