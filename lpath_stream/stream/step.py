"""One step of one partition's stream: a batch in; verdicts, incidents and state changes out."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from lpath_stream.scoring.reasons import Reason
from lpath_stream.stream.batch import Batch, Columns, ControlEvent
from lpath_stream.stream.dead_letters import check_dead_letters
from lpath_stream.stream.detectors.protocol import Detector
from lpath_stream.stream.fields.signs import SIGNS
from lpath_stream.stream.fields.watch import watch_fields
from lpath_stream.stream.incidents import STREAM_VIEW, IncidentChange, Place, Transition, close_all, incident_id
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.sources import Source, SourceRegistry

REPLACED = Reason(STREAM_VIEW, "records", "low", "not repaired, but forgotten: a bundle of another profile took over")
REGROUPED = Reason(STREAM_VIEW, "records", "low", "not repaired, but forgotten: the sources are now followed anew")
ERASED = Reason(STREAM_VIEW, "records", "low", "not repaired, but forgotten: an operator erased its state")
PASSES_ON = "merged"  # in place of a detector's name, where the merged stream follows the partition's sources
ACCEPTED = Reason(STREAM_VIEW, "accepted", "high", "an operator accepted the present view as normal")
ACCEPTED_LEVEL = Reason(STREAM_VIEW, "accepted", "high", "an operator accepted the present confidence as usual")
EXCUSED = Reason(STREAM_VIEW, "accepted", "high", "an operator accepted that it has stopped sending")


@dataclass
class Step:
    """What a stream made of a batch, or of control events alone."""

    verdicts: Columns = field(default_factory=dict)
    incidents: list[IncidentChange] = field(default_factory=list)
    changed: dict[str | None, Source] = field(default_factory=dict)  # by name: the sources whose state has changed
    forgotten: list[Source] = field(default_factory=list)
    untracked: Counter[str] = field(default_factory=Counter)  # records whose source found no room, by the limit


@dataclass
class Stream:
    """Holds the state of one partition's sources, and takes its records in order."""

    name: str  # of the partition, so that incident ids differ between partitions
    detector_name: str
    since: int  # the offset at which this state began
    next_offset: int = 0
    sources: SourceRegistry = field(default_factory=SourceRegistry)
    last_place: Place = (0, 0)  # of the latest record
    predecessor: str | None = None  # the name and the end of the stream whose sources it took over at `since`
    erased_until: int = 0  # when the latest request to erase a source was made, of those that it has taken

    def step(self, batch: Batch, detector: Detector, rules: IncidentRules, events: Sequence[ControlEvent] = ()) -> Step:
        """Scores and follows a batch that is not empty, and explains its verdicts."""
        step = self.follow(batch, detector.score(batch), detector, rules, events)
        step.verdicts |= detector.explain(batch, step.verdicts)
        return step

    def follow(
        self, batch: Batch, scores: Columns, detector: Detector, rules: IncidentRules, events: Sequence[ControlEvent]
    ) -> Step:
        """Follows a batch whose `scores` are known, as they are in replay.

        `events` are in order. Each takes effect at its place, and those that lie beyond the batch are left out.
        """
        step = Step()
        if detector.name != self.detector_name:
            step.incidents += self.start_again(detector.name, int(batch.offsets[0]))
        events = [event for event in events if event.before_offset <= batch.offsets[-1] + 1]
        places = np.searchsorted(batch.offsets, [event.before_offset for event in events]).tolist()
        parts = []
        for (start, end), event in zip(pairwise([0, *places, len(batch)]), [*events, None], strict=True):
            if start < end:
                part = {name: column[start:end] for name, column in scores.items()}
                parts.append(self._observe(batch[start:end], part, detector, rules, start, step))
            if event:
                self._control(event, step)
        step.verdicts = scores | {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return step

    def pass_on(self, batch: Batch, detector: Detector) -> Step:
        """Scores and explains a batch, and leaves its sources to the merged stream."""
        step = Step(detector.score(batch))
        if self.detector_name != PASSES_ON:
            step.incidents += self.start_again(PASSES_ON, int(batch.offsets[0]))
        step.verdicts |= detector.explain(batch, step.verdicts)
        self.next_offset = int(batch.offsets[-1]) + 1
        return step

    @property
    def end(self) -> str:
        return f"{self.name}/{self.next_offset}"

    def move_to(self, name: str, offset: int) -> None:
        """Takes the sources along to a topic that was created again, whose offsets start anew."""
        self.predecessor, self.name, self.since = self.end, name, offset
        for source in self.sources.by_name.values():
            source.last_request = (0, 0)

    def idle_step(self, events: Iterable[ControlEvent]) -> Step:
        """Takes control events while no record waits."""
        step = Step()
        for event in events:
            self._control(event, step)
        return step

    def start_again(self, detector_name: str, offset: int) -> list[IncidentChange]:
        """Forgets every source, since one detector can't use another's state. Returns the closings."""
        reason = REGROUPED if detector_name == PASSES_ON else REPLACED
        closings = [
            change
            for source in self.sources.by_name.values()
            for closing in close_all(0, reason)
            for change in source.incidents.apply(closing, self.name, offset, source.name)
        ]
        self.detector_name, self.since, self.sources, self.predecessor = detector_name, offset, SourceRegistry(), None
        return closings

    def _observe(
        self, batch: Batch, scores: Columns, detector: Detector, rules: IncidentRules, start: int, step: Step
    ) -> Columns:
        """Takes a stretch of records without a control event. `start` is its index in the whole batch."""
        limits = detector.limits(rules)
        admission = self.sources.admit(batch, limits, rules)
        dead_letters = check_dead_letters(batch, admission.records, rules)
        verdicts, detected = detector.observe(batch, scores, admission.records, rules)
        detected = watch_fields(batch, admission.records, verdicts.pop(SIGNS, None), detected, rules)

        transitions = [*admission.arrivals, *dead_letters, *detected, *admission.absences]
        for source, transition in sorted(transitions, key=lambda entry: entry[1].at):
            offset, in_batch = int(batch.offsets[transition.at]), transition._replace(at=start + transition.at)
            step.incidents += source.incidents.apply(in_batch, self.name, offset, source.name)

        self.next_offset, self.last_place = int(batch.offsets[-1]) + 1, tuple(batch.places[-1].tolist())
        step.untracked[limits.name] += admission.untracked
        self._note_changes([*admission.records, *admission.touched, *(source for source, _ in transitions)], step)
        return verdicts

    def _control(self, event: ControlEvent, step: Step) -> None:
        source = self.sources.by_name.get(event.source)
        if erases := event.trigger == "erase":
            self.erased_until = max(self.erased_until, event.request[1] if event.request else 0)
        if source is None or (event.request and not erases and event.request <= source.last_request):
            return
        if erases:
            transitions = self.sources.forget(source, ERASED)
        elif event.trigger == "idle":
            transitions = self.sources.check_while_idle(source, event.observed_at)
        elif event.trigger == "forget":
            transitions = self.sources.forget(source, REGROUPED)
            self.detector_name = PASSES_ON  # so that it starts again if it is ever used again
        else:
            transitions = _accept(source, event)
        changes = []
        for transition in transitions:
            changes += source.incidents.apply(transition, self.name, self.next_offset - 1, source.name)
        if event.trigger in ("accept", "erase") and not changes:  # replay needs a message, and so does whoever asked
            name = incident_id(self.name, event.observed_at, "accepted", source.name)
            changes = [IncidentChange(0, name, "closed", "accepted", source.name, (ERASED if erases else ACCEPTED,))]
        placed = event._replace(before_offset=self.next_offset)
        step.incidents += [change._replace(event=placed) for change in changes]
        self._note_changes([source], step)

    def _note_changes(self, sources: list[Source], step: Step) -> None:
        for source in dict.fromkeys(sources):
            if self.sources.by_name.get(source.name) is source:
                step.changed[source.name] = source
                continue
            step.forgotten.append(source)
            if step.changed.get(source.name) is source:
                del step.changed[source.name]


def _accept(source: Source, event: ControlEvent) -> list[Transition]:
    source.last_request = event.request or source.last_request
    kinds = [kind for state in source.states for kind in state.accept()]
    closings = [Transition(0, kind, False, (ACCEPTED_LEVEL if kind == "confidence" else ACCEPTED,)) for kind in kinds]
    if source.is_silent:
        source.is_silent = False
        source.arrivals.records = 1  # so that it is not missed again before it has come back
        closings.append(Transition(0, "silent", False, (EXCUSED,)))
    return closings
