"""Draws the report's charts as SVG. No text from the log goes into them."""

import base64
import io
from datetime import UTC
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lpath_stream.audit.report.digest import Digest
from lpath_stream.common.fault_names import only_names_a_fault
from lpath_stream.log.days import DAY_MS

BLUE, AMBER, RED, GREY = "#2f6fa7", "#ffa000", "#c62828", "#52606d"
MOVED_STATISTICS = 10
# For ticks that are years, months, days, hours, minutes or seconds apart.
TICKS = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%H:%M:%S"]
ROUND_TICKS = ["%Y", "%Y", "%b %d", "%b %d", "%H:%M", "%H:%M:%S"]
OFFSETS = ["", "%Y", "%Y", *["%Y-%m-%d, UTC"] * 3]
LEFT, RIGHT = 0.2, 0.9  # the same in both, so that their times line up


def draw_charts(digest: Digest) -> dict[str, str]:
    starts, sums = digest.timeline.shown()
    if not len(starts):
        return {}
    width = digest.timeline.width_ms
    edges = _days(np.arange(starts[0], starts[-1] + 2 * width, width))
    places = (starts - starts[0]) // width

    def share(name: str) -> Any:
        shares = np.full(len(edges) - 1, np.nan)
        shares[places] = sums[name] / sums["images"]
        return shares

    charts = {"alerts": _alert_rate(edges, share("alerts"), share("expected"), digest)}
    shifts = {name: share(name) for name in digest.wording if name in sums and not only_names_a_fault(name)}
    if moved := sorted(shifts, key=lambda name: -np.nansum(np.square(shifts[name][places]) * sums["images"])):
        charts["statistics"] = _shifts(edges, {name: shifts[name] for name in moved[:MOVED_STATISTICS]})
    return charts


def _alert_rate(edges: Any, found: Any, expected: Any, digest: Digest) -> str:
    figure, axes = _figure(2.7, edges)
    for index, messages in enumerate(digest.incidents.values()):
        first, last = (
            _days(messages[state]["time"]) if state in messages else edges[end]
            for state, end in (("open", 0), ("closed", -1))
        )
        axes.axvspan(
            first,
            last,
            0.94,
            1,
            color=AMBER,
            label=None if index else "an incident is open",
        )
    axes.bar(edges[:-1], found, np.diff(edges), align="edge", color=BLUE, label="images flagged")
    last_known = np.maximum.accumulate(np.where(np.isnan(expected), 0, np.arange(len(expected))))
    expected = expected[last_known]  # so that the line goes on through pauses
    axes.stairs(expected, edges, baseline=None, color=RED, linestyle="--", label="the rate set")
    rate = max(np.nanmin(expected), 1e-6)
    axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(rate)), linscale=0.5)
    axes.set(ylim=(0, 1.8), ylabel="share of images")
    axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)
    return _data_uri(figure)


def _shifts(edges: Any, shifts: dict[str, Any]) -> str:
    figure, axes = _figure(1 + 0.24 * len(shifts), edges)
    cells = axes.pcolormesh(edges, np.arange(len(shifts) + 1), list(shifts.values()), cmap="RdBu_r", vmin=-1, vmax=1)
    axes.set_yticks(np.arange(len(shifts)) + 0.5, list(shifts), parse_math=False)
    axes.invert_yaxis()
    place = axes.get_position()
    figure.colorbar(cells, figure.add_axes((RIGHT + 0.01, place.y0, 0.012, place.height)), format=PercentFormatter(1))
    return _data_uri(figure)


def _figure(height: float, edges: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(11, height))
    axes = figure.add_axes((LEFT, 0.5 / height, RIGHT - LEFT, 1 - 0.9 / height))
    locator = dates.AutoDateLocator(UTC, minticks=2, maxticks=8)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, UTC, TICKS, OFFSETS, ROUND_TICKS))  # type: ignore[no-untyped-call]
    axes.set_xlim(edges[0], min(edges[-1], _days(253_402_300_799_000)))  # dates end with the year 9999
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(colors=GREY)
    return figure, axes


def _days(milliseconds: Any) -> Any:
    return np.asarray(milliseconds) / DAY_MS


def _data_uri(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
