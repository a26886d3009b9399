"""Every command, with its arguments and settings."""

from dataclasses import dataclass

from lpath_stream.inputs.sources.settings import EVERY
from lpath_stream.kafka.local.settings import BROKER
from lpath_stream.model.fitting.settings import FIT
from lpath_stream.settings import parsers as kind
from lpath_stream.settings.commands import (
    ACCEPT,
    ALERTS,
    ARCHIVE,
    BACKTEST,
    ERASE,
    EXPORT,
    FROM_TOPIC,
    LABEL,
    RECALIBRATE,
    REFIT,
    REPLAY,
    REPORT,
    REVIEW,
    SEND,
    TOPIC_TO_FIT,
)
from lpath_stream.settings.options import DEVICE, OTHER_RATE, Option, in_section, switch
from lpath_stream.settings.parsers import Choice, Number
from lpath_stream.worker.settings import WORKER, BatchLimits


@dataclass(frozen=True)
class Command:
    name: str
    module: str  # within `commands`; it has a function of the command's name
    help: str
    arguments: dict[str, str]  # a name that ends in "?" may be left out
    options: tuple[Option, ...]
    for_topics: tuple[Option, ...] = ()  # those of them that only a kafka:// SOURCE takes from variables and files
    like: str | None = None  # the command whose settings it takes, even from that one's table in the config file


SOURCE = {"source": "an image or video, a folder, zip or tar of them, or .npy, .npz, IDX, Parquet or Arrow files"}
BUNDLE = {"bundle": "the folder that `fit` wrote"}
LOG_DIR = {"log_dir?": "the folder or s3:// prefix that `archive` wrote"}
BUNDLES = {"bundle": "a bundle, or a folder of bundles"}
THREADS = Option(
    "threads", Number(int, 1, 1024), "N", "CPU threads for the network (default: one a core; for run, up to 4)"
)
NETWORK = (OTHER_RATE, DEVICE, THREADS)
JSON = switch("json", "print JSON")
NEW_BUNDLE = (
    Option("out", kind.path, "BUNDLE", "the folder to write", required=True),
    switch("overwrite", "replace a bundle that is already there"),
)
DEMO = (
    Option("out", kind.path, "DIR", "keep its images, bundle and log here (default: a temporary folder)"),
    Option(
        "fault", kind.text, "NAME", "of the second camera: blur, occlusion, swapped-channels, blank and more", "smear"
    ),
    switch("embedded", "use the embedded cluster even where Apache Kafka can be had"),
)
SCORE = (
    Option("out", kind.path, "FILE.parquet", "write feature rows there, and print only what can't be read"),
    Option("batch_size", Number(int, 1), "N", "images a batch", BatchLimits.images),
    EVERY,
    *NETWORK,
)
EVALUATE = (
    Option("normal", kind.source, "SOURCE", "normal images that were not fitted on", required=True),
    Option("ood", kind.named_sources, "NAME=SOURCE", "images to catch", required=True, repeatable=True),
    JSON,
    *NETWORK,
)
EXPLAIN = (
    Option("out", kind.path, "FILE.png", "the picture to write", required=True),
    Option("index", Number(int, 0), "N", "which image of the source", 0),
    *NETWORK,
)
LIST = switch("list", "first print a JSON line for each alert")
LABELLED = (
    Option("fine", kind.sources, "SOURCE", "images that are normal, though they may be flagged", repeatable=True),
    Option("real", kind.sources, "SOURCE", "images that should be flagged", repeatable=True),
)
RUN = (*WORKER, *in_section("speed", THREADS))
PAGE = Option("out", kind.path, "FILE.html", "the page to write", required=True)
FOLDER = Option("out", kind.path, "DIR", "a new folder", required=True)
CLASSES = Option("classes", kind.path, "FILE", "CSV or Parquet, with request_id and true_class", required=True)
ROWS = switch("rows", "first print a JSON line for each selected row and dead letter")
KEY_DATES = (
    Option("valid_from", kind.moment, "TIME", "replay refuses what it signed earlier"),
    Option("valid_until", kind.moment, "TIME", "or from this time on"),
)
KEY_FILE = Option("out", kind.path, "FILE", "the private key; the public one goes to FILE.pub", required=True)

_ALL = [
    Command("demo", "stream", "the whole job, with nothing set up", {}, DEMO),
    Command(
        "fit",
        "model",
        "fit a monitor on normal images",
        SOURCE,
        (*NEW_BUNDLE, *FIT, THREADS, *TOPIC_TO_FIT),
        TOPIC_TO_FIT,
    ),
    Command("score", "model", "print a JSON line for each image", BUNDLE | SOURCE, SCORE),
    Command("evaluate", "model", "measure false alarms and what is caught", BUNDLE, EVALUATE),
    Command("explain", "model", "draw why one image gets its verdict", BUNDLE | SOURCE, EXPLAIN),
    Command(
        "backtest", "model", "say what would have paged, with no Kafka", BUNDLE | SOURCE, (JSON, *NETWORK, *BACKTEST)
    ),
    Command("inspect", "model", "say what a bundle is, and how it was fitted", BUNDLE, (JSON,)),
    Command("broker", "stream", "run a local Apache Kafka in the foreground", {}, BROKER),
    Command(
        "send",
        "stream",
        "publish images, the frames of an rtsp:// camera, or dead letters again",
        {"source?": SOURCE["source"]},
        SEND,
        FROM_TOPIC,
    ),
    Command("run", "stream", "run the worker", BUNDLE, RUN),
    Command("doctor", "stream", "check what `run` needs, and change nothing", BUNDLE, (JSON, *RUN), like="run"),
    Command("alerts", "stream", "follow a topic's alerts and incidents", {}, (*ALERTS, JSON)),
    Command("accept", "stream", "accept a camera's view, or the model's confidence, as normal", {}, ACCEPT),
    Command("keygen", "audit", "make a pair of keys with which to sign the log", {}, (KEY_FILE, *KEY_DATES)),
    Command("archive", "audit", "copy the log, with any evidence and labels, to a folder", {}, ARCHIVE),
    Command(
        "replay",
        "audit",
        "verify each verdict, incident and record of a log",
        BUNDLES | LOG_DIR,
        (*REPLAY, LIST, ROWS, JSON),
    ),
    Command(
        "recalibrate",
        "audit",
        "make a new bundle, for which a stretch of the log is normal",
        BUNDLE | LOG_DIR,
        (*NEW_BUNDLE, *RECALIBRATE),
    ),
    Command("report", "audit", "verify a log, and write one HTML page about it", BUNDLES | LOG_DIR, (PAGE, *REPORT)),
    Command(
        "erase",
        "audit",
        "remove one source, customer or request from an archive",
        {"log_dir": LOG_DIR["log_dir?"]},
        (*ERASE, JSON),
    ),
    Command("review", "labels", "serve a page on which to see alerts, and to label them", BUNDLES | LOG_DIR, REVIEW),
    Command(
        "export",
        "labels",
        "write the images that are most worth labelling to a folder",
        BUNDLES | LOG_DIR,
        (FOLDER, *EXPORT),
    ),
    Command(
        "label", "labels", "take true classes from a file, and print the model's accuracy", LOG_DIR, (CLASSES, *LABEL)
    ),
    Command(
        "refit",
        "labels",
        "make a new bundle that has learned from labels",
        BUNDLE | LOG_DIR,
        (*NEW_BUNDLE, *LABELLED, *REFIT),
    ),
]
COMMANDS = {command.name: command for command in _ALL}
COMMON_OPTIONS = in_section(
    "every command",
    Option("config", kind.path, "FILE", "a TOML file of settings"),
    Option("log_level", Choice(("debug", "info", "warning", "error")), "LEVEL", "how much to log", "info"),
    Option("log_format", Choice(("auto", "json", "text")), "FORMAT", "of the log (auto is text on a terminal)", "auto"),
)


def options_of(command: Command) -> dict[str, Option]:
    return {option.name: option for option in (*command.options, *COMMON_OPTIONS)}
