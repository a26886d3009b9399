"""A user's own embeddings, confidence and gate. See docs/method/vectors.md."""

from pathlib import Path

from benchmarks.sets import parser_for
from benchmarks.vectors import detection, engines, incidents, speed
from benchmarks.vectors.embeddings import Embeddings
from lpath_stream.cli.logging_setup import set_up_logging

PARTS = {"detection": detection.report, "incidents": incidents.report, "speed": speed.report, "engines": engines.report}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--timm", type=Path, metavar="PYTHON", help="one that has timm")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    set_up_logging("error", as_json=False)
    for name in arguments.only:
        PARTS[name](Embeddings(arguments.data / "photos", arguments.cache, arguments.timm))


if __name__ == "__main__":
    main()
