"""Every command and its settings. The code behind a command is imported only when it runs."""

from dataclasses import dataclass, field

from lpath_stream.cli import options as kind
from lpath_stream.cli.connection_options import CONNECTION
from lpath_stream.cli.options import Option, switch
from lpath_stream.cli.worker_options import WORKER
from lpath_stream.stream.batch_limits import BatchLimits


@dataclass(frozen=True)
class Command:
    name: str
    module: str  # within `cli`; it has a function of the command's name
    help: str
    arguments: dict[str, str] = field(default_factory=dict)  # a name that ends in "?" may be left out
    options: tuple[Option, ...] = ()


SOURCE = "an image, a folder of them, or .npy, .npz, IDX or Parquet files"
BUNDLE = "the folder that `fit` wrote"
DEVICE = (
    Option("device", kind.text, "NAME", "auto, cpu, cuda, cuda:N or mps", "auto"),
    Option(
        "threads", kind.whole_number(1, 1024), "N", "CPU threads for the network (default: one a core; for run, half)"
    ),
)
JSON = switch("json", "print JSON")
TOPIC = Option("topic", kind.text, "T", "the topic of images", required=True)
PREFIX = Option("output_prefix", kind.text, "P", "the outputs are P.alerts and so on (default: the topic)")
OTHER_RATE = Option("false_alarm_rate", kind.rate, "R", "use this rate instead of the bundle's")
LOG_ARGUMENTS = {
    "bundle": "a bundle, or a folder of bundles",
    "log_dir?": "the folder or s3:// prefix that `archive` wrote",
}
LOG = (
    Option("topic", kind.text, "T", "read this topic's log from Kafka instead"),
    PREFIX,
    Option("since", kind.moment, "TIME", "only records from this time on; UTC unless it names a zone"),
    Option("until", kind.moment, "TIME", "only records before this time"),
    Option("key", kind.text, "KEY", "only records with this key"),
    Option("id", kind.text, "ID", "only this record: topic/partition/offset"),
)
# Left out, each is the profile's own.
PROFILE_OVERRIDES = (
    Option("input_size", kind.whole_number(1), "PX", "the side of the network's input: 32, 64 or 128"),
    Option("width", kind.whole_number(1), "N", "channels of the network's first layer"),
    Option("latent", kind.whole_number(1), "N", "the latent size"),
    Option("residual_latent", kind.whole_number(1), "N", "take the residual from a second VAE of this latent size"),
    Option("decoder", kind.text, "NAME", "gaussian, learned-variance or categorical"),
    Option("decoder_sigma", kind.positive_number, "S", "fix the Gaussian decoder's spread; white is 1"),
    Option("objective", kind.text, "NAME", "standard, typical, mmd or typical+mmd"),
    Option("norms", kind.text, "NAME", "of the path's vectors: lp+lq or l2"),
    Option("norm_p", kind.positive_number, "P", "the small exponent of lp+lq"),
    Option("norm_q", kind.positive_number, "Q", "the large exponent of lp+lq"),
    Option("scaling", kind.text, "NAME", "quantiles or standard"),
    Option("whitening", kind.text, "NAME", "zca, pca, cholesky or none"),
    Option("detector", kind.text, "NAME", "copod, ecod, gmm, hbos, iforest, knn, lof, mahalanobis, mcd or ocsvm"),
    Option("embedding", kind.text, "MODEL", "for the profile semantic: a folder, or a name on the model hub"),
    Option("embedding_size", kind.whole_number(1), "PX", "the side of the embedding's input"),
    Option("bit_depth", kind.whole_number(1), "BITS", "that 16-bit images use (default: as the brightest needs)"),
)

_ALL = [
    Command(
        "demo",
        "demo",
        "the whole job, with nothing set up",
        options=(
            Option("out", kind.path, "DIR", "keep its images, bundle and log here (default: a temporary folder)"),
            Option("fault", kind.text, "NAME", "blur, noise, dark, glare, occlusion, vflip, blank and more", "blur"),
            switch("embedded", "use the embedded cluster even where Apache Kafka can be had"),
        ),
    ),
    Command(
        "fit",
        "model_commands",
        "fit a monitor on normal images",
        {"source": SOURCE},
        (
            Option("out", kind.path, "BUNDLE", "the folder to write", required=True),
            Option("profile", kind.text, "P", "default, semantic, paper-1m, paper-2m or elbo", "default"),
            Option(
                "false_alarm_rate",
                kind.rate,
                "R",
                "share of normal images to flag (default: nearest to 0.01)",
            ),
            Option("epochs", kind.whole_number(1), "N", "train for at most this many"),
            Option("seed", kind.whole_number(0), "N", "for the splits and the training", 0),
            switch("independent", "count look-alike images as separate ones, as from fixed cameras"),
            switch("overwrite", "replace a bundle that is already there"),
            *DEVICE,
            *PROFILE_OVERRIDES,
        ),
    ),
    Command(
        "score",
        "model_commands",
        "print a JSON line for each image",
        {"bundle": BUNDLE, "source": SOURCE},
        (
            Option("batch_size", kind.whole_number(1), "N", "images a batch", BatchLimits.images),
            OTHER_RATE,
            *DEVICE,
        ),
    ),
    Command(
        "evaluate",
        "model_commands",
        "measure false alarms and what is caught",
        {"bundle": BUNDLE},
        (
            Option("normal", kind.path, "SOURCE", "normal images that were not fitted on", required=True),
            Option("ood", kind.named_sources, "NAME=SOURCE", "images to catch", required=True, repeatable=True),
            OTHER_RATE,
            JSON,
            *DEVICE,
        ),
    ),
    Command(
        "explain",
        "model_commands",
        "draw why one image gets its verdict",
        {"bundle": BUNDLE, "source": SOURCE},
        (
            Option("out", kind.path, "FILE.png", "the picture to write", required=True),
            Option("index", kind.whole_number(0), "N", "which image of the source", 0),
            OTHER_RATE,
            *DEVICE,
        ),
    ),
    Command(
        "inspect",
        "model_commands",
        "say what a bundle is, and how it was fitted",
        {"bundle": BUNDLE},
        (JSON,),
    ),
    Command(
        "broker",
        "stream_commands",
        "run a local Apache Kafka in the foreground",
        options=(
            Option("port", kind.whole_number(0, 65535), "N", "on loopback; 0 picks a free one", 9092),
            Option("data_dir", kind.path, "D", "keep the topics here (default: delete them on exit)"),
        ),
    ),
    Command(
        "send",
        "stream_commands",
        "publish images",
        {"source": SOURCE},
        (
            TOPIC,
            Option("key", kind.text, "KEY", "one key for all, such as a camera (default: each image's path)"),
            Option("images_per_second", kind.positive_number, "N", "pace them (default: as fast as it can)"),
            Option("partitions", kind.whole_number(1, 10_000), "N", "for a topic that has to be created", 1),
            *CONNECTION,
        ),
    ),
    Command(
        "run",
        "stream_commands",
        "run the worker",
        {"bundle": BUNDLE},
        (TOPIC, PREFIX, OTHER_RATE, *WORKER, *DEVICE, *CONNECTION),
    ),
    Command(
        "alerts",
        "stream_commands",
        "follow a topic's alerts and incidents",
        options=(
            TOPIC,
            PREFIX,
            switch("from_beginning", "start with the oldest alert, not the next one"),
            switch("follow", "keep running; --no-follow prints every alert so far and exits", default=True),
            Option("only", kind.one_of("alerts", "incidents"), "KIND", "alerts or incidents (default: both)"),
            Option("bookmark", kind.path, "FILE", "remember here how far it has read, and go on from there"),
            *kind.secret("webhook_url", "a URL to post each incident to", kind.url),
            JSON,
            *CONNECTION,
        ),
    ),
    Command(
        "archive",
        "audit_commands",
        "copy the feature log, dead letters and incidents to Parquet data sets",
        options=(
            TOPIC,
            Option("out", kind.place, "DIR", "a folder or s3://BUCKET/PREFIX; later runs add to it", required=True),
            PREFIX,
            switch("follow", "keep running"),
            Option("flush_seconds", kind.positive_number, "SECONDS", "write files at least this often", 60),
            *CONNECTION,
        ),
    ),
    Command(
        "replay",
        "audit_commands",
        "verify a log: each verdict, each incident, and each record once",
        LOG_ARGUMENTS,
        (
            *LOG,
            Option("false_alarm_rate", kind.rate, "R", "count the alerts that this rate would have raised"),
            switch("list", "first print a JSON line for each of those alerts"),
            JSON,
            *CONNECTION,
        ),
    ),
    Command(
        "recalibrate",
        "audit_commands",
        "make a new bundle, for which a stretch of the log is normal",
        LOG_ARGUMENTS | {"bundle": BUNDLE},
        (
            Option("out", kind.path, "BUNDLE", "the folder to write", required=True),
            *LOG,
            switch("per_source", "give each source a calibration of its own"),
            OTHER_RATE,
            switch("overwrite", "replace a bundle that is already there"),
            *CONNECTION,
        ),
    ),
    Command(
        "report",
        "audit_commands",
        "verify a log, and write one HTML page about it",
        LOG_ARGUMENTS,
        (Option("out", kind.path, "FILE.html", "the page to write", required=True), *LOG, *CONNECTION),
    ),
]
COMMANDS = {command.name: command for command in _ALL}
COMMON_OPTIONS = (
    Option("config", kind.path, "FILE", "a TOML file of settings"),
    Option("log_level", kind.one_of("debug", "info", "warning", "error"), "LEVEL", "debug to error", "info"),
    Option("log_format", kind.one_of("auto", "json", "text"), "FORMAT", "json, text, or by the terminal", "auto"),
)


def options_of(command: Command) -> dict[str, Option]:
    return {option.name: option for option in (*command.options, *COMMON_OPTIONS)}
