"""Fixed cameras: false incidents, the share flagged and faults, beside two peers."""

from argparse import ArgumentParser
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.cameras.faults import MAIN, PAIRS, VARIANTS, Fault
from benchmarks.cameras.feeds import FEEDS, Feed
from benchmarks.cameras.footage import FITTED, GROWTH, LATER, RATE, Footage, Outcome
from benchmarks.cameras.lens_faults import LENS
from benchmarks.figures import print_table
from benchmarks.peers.environments import in_own_environment
from lpath_stream.stream.detectors.camera.summaries import Array

PEER_SIZE, PEER_WAIT = (256, 192), 30


def healthy(footages: Sequence[Footage]) -> None:
    rows = []
    for footage in footages:
        for start, run in footage.runs.items():
            changes = [(at, change) for at, one in run.seen.items() for change in one.changes]
            opened = [change.kind for at, change in changes if change.opens and at not in footage.real_fault]
            real = [at for at, _ in changes if footage.real_fault and at >= footage.real_fault.start]
            clear = [at for at in run.seen if not (real and footage.real_fault.start <= at <= real[-1])]
            months = {
                month: [run.seen[index].is_ood for index in frames] for month, frames in groupby(clear, footage.month)
            }
            shares = ", ".join(f"{month}: {sum(flags)} of {len(flags)}" for month, flags in months.items())
            incidents = " ".join([str(len(opened)), *opened])
            incidents += f"; the real fault, {footage.real_fault}, opens and closes at {real}" if real else ""
            rows.append([footage.name, start, len(run.seen), incidents, shares, f"{1000 * run.seconds_a_frame:.1f}"])
    columns = ["camera", "start", "frames", "false incidents", f"flagged at {RATE:.0%}", "ms a frame"]
    print_table("Untouched frames", columns, rows)


def faults(heading: str, footages: Sequence[Footage], chosen: Mapping[str, Fault], growth: int = 1) -> None:
    def rows() -> Iterator[list[str]]:
        for name, fault in chosen.items():
            row = [name]
            for footage in footages:
                trials = [footage.outcomes(fault, point, growth) for point in footage.points]
                row += [_summary([trial[start] for trial in trials]) for start in footage.runs]
            yield row

    columns = ["fault", *(f"{footage.name}, {start}" for footage in footages for start in footage.runs)]
    print_table(f"{heading}: opened / named rightly / median delay in frames", columns, rows())


def second_faults(footages: Sequence[Footage]) -> None:
    rows = (
        [name, *(_summary([one.second_outcome(*pair, point) for point in one.points]) for one in footages)]
        for name, pair in PAIRS.items()
    )
    print_table("A second fault on an open one", ["faults", *(footage.name for footage in footages)], rows)


def feeds(footages: Sequence[Footage]) -> None:
    def summary(footage: Footage, feed: Feed) -> str:
        trials = [footage.feed_changes(feed, point) for point in footage.points[::4]]
        expected = [("frozen", True), ("frozen", False)] * feed.incidents
        right = [trial for trial in trials if [(change.kind, change.opens) for _, change in trial] == expected]
        return f"{len(right)} of {len(trials)} / {_median(np.array([trial[0][0] for trial in right if trial]))}"

    rows = (
        [name, *(summary(one, feed) if one.is_video or "H.264" not in name else "" for one in footages)]
        for name, feed in FEEDS.items()
    )
    print_table("Feeds: right / median delay in frames", ["feed", *(footage.name for footage in footages)], rows)


def peers(footages: Sequence[Footage], python: Path) -> None:
    rows = []
    for footage in footages:
        trials = [(fault, point) for point in footage.points for fault in MAIN.values()]
        faulty = np.array([_pixels(islice(footage.spoiled(*trial), PEER_WAIT)) for trial in trials])
        given = {
            "frames": _pixels(map(footage.picture, range(footage.points[-1] + 100))),
            "fitted": np.array(FITTED),
            "points": np.array(footage.points),
            "faulty": faulty.reshape(len(footage.points), len(MAIN), *faulty.shape[1:]),
        }
        found = in_own_environment(python, Path(__file__).with_name("peers.py"), given)
        seen = footage.runs["fitted"].seen
        found["lpath-stream/alarms"] = np.array([at for at in seen for change in seen[at].changes if change.opens])
        found["lpath-stream/delays"] = np.array([footage.outcomes(*trial, 1)["fitted"].delay for trial in trials])
        for name in ("lpath-stream", "OpenCV checks", "alibi-detect"):
            delays, false_alarms = found[f"{name}/delays"], (found[f"{name}/alarms"] >= footage.half).sum()
            opened = f"{np.isfinite(delays).sum()} of {len(delays)}"
            rows.append([footage.name, name, false_alarms, opened, _median(delays)])
    print_table("Peers", ["camera", "detector", "false alarms", "sudden faults opened", "median delay"], rows)


def _summary(outcomes: Sequence[Outcome]) -> str:
    delays = np.array([outcome.delay for outcome in outcomes])
    return f"{np.isfinite(delays).sum()} / {sum(outcome.is_named for outcome in outcomes)} / {_median(delays)}"


def _median(delays: Array) -> str:
    """Of the faults that opened."""
    return f"{np.median(delays[np.isfinite(delays)]):.0f}" if np.isfinite(delays).any() else "none"


def _pixels(pictures: Iterable[Image.Image]) -> Array:
    return np.array([np.asarray(picture.resize(PEER_SIZE)) for picture in pictures])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with a folder of frames for each camera under cameras/")
    parser.add_argument("--videos", nargs="*", default=["highway"], help="the cameras that are 30 fps video")
    parser.add_argument("--peers", type=Path, metavar="PYTHON", help="the Python that has alibi-detect and OpenCV")
    arguments = parser.parse_args()
    folders = sorted(folder for folder in (arguments.data / "cameras").iterdir() if folder.is_dir())
    footages = [Footage(folder, folder.name in arguments.videos) for folder in folders if LATER not in folder.name]
    healthy(footages)
    faults("On the lens", footages, LENS)
    feeds([footage for footage in footages if footage.name in ("site", *arguments.videos)])
    faults("Sudden faults", footages, MAIN)
    faults(f"Faults growing over {GROWTH} frames", footages, MAIN, GROWTH)
    if arguments.peers:
        peers([footage for footage in footages if not footage.real_fault], arguments.peers)
    stills = [footage for footage in footages if not footage.is_video]
    second_faults(stills)
    faults("Other sudden faults", stills, VARIANTS)


if __name__ == "__main__":
    main()
