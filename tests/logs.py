"""Logs that the worker's own processing writes, without a broker."""

from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lpath_stream.inputs.fields import FieldSpec
from lpath_stream.inputs.messages.message_format import MessageFormat
from lpath_stream.kafka.topic_admin import TopicInfo
from lpath_stream.log.archive.writer import Archive
from lpath_stream.log.schema import SCHEMAS
from lpath_stream.log.topic_names import Topics
from lpath_stream.worker.batch_reader import InputBatch
from lpath_stream.worker.changelog import Changelog
from lpath_stream.worker.config import Labels, WorkerConfig
from lpath_stream.worker.decoding.process import Job, PreviewJob
from lpath_stream.worker.encoding import Encoder
from lpath_stream.worker.fields import FieldReader
from lpath_stream.worker.health.metrics import Metrics
from lpath_stream.worker.images import ImageBatch
from lpath_stream.worker.origins import origin_of
from lpath_stream.worker.outputs.chains import Chains
from lpath_stream.worker.pictures.renderer import ThumbnailRenderer
from lpath_stream.worker.preflight import CheckedTopics
from lpath_stream.worker.state_topic import StateTopic
from lpath_stream.worker.streams import Streams
from tests.pictures import encode

FORMAT_1 = Path(__file__).parent / "fixtures/format-1"
MS_AN_OFFSET = 86_400_000 // 60


def outputs_for(
    monitor,
    images,
    batch_size=1000,
    first_offset=0,
    sources=None,
    max_bytes=2**20,
    late=(),
    chains=None,
    fields=(),
    vector_field=None,
    **settings,
):
    """Sixty records make a day, and offset 0 has no time. `sources` take turns as the key."""
    topics, source = Topics("t"), TopicInfo("t", None, 1)
    specs = FieldSpec.all_of(dict(fields))
    labels, messages = (
        Labels(("h",), "key" if sources else None, specs),
        MessageFormat(field_paths=tuple(s.path for s in specs), vector_field=vector_field),
    )
    config = WorkerConfig(topics, "g", labels=labels, **settings)
    reader = FieldReader(config, dict)
    checked = CheckedTopics(source, None, dict.fromkeys([*topics.outputs, topics.evidence], max_bytes), {})
    decoder = SimpleNamespace(
        previews=lambda preprocessing, wanted: PreviewJob(preprocessing, messages, wanted, 600).run()
    )
    changelog, streams = Changelog(StateTopic(None, topics.state, 1), source), Streams(source, config.incidents, [])
    encoder = Encoder(
        config,
        checked,
        changelog,
        chains or Chains(source, None),
        ThumbnailRenderer(config, decoder, Metrics()),
        reader.types,
    )
    keys = cycle([name.encode() for name in sources] if sources else [b"\xff"])
    records = [
        SimpleNamespace(
            topic="t",
            partition=0,
            offset=offset,
            timestamp=(offset - 10 * (offset in late)) * MS_AN_OFFSET or -1,
            key=next(keys),
            headers=[("h", None)],
            value=encode(image) if isinstance(image, np.ndarray) else image,
        )
        for offset, image in enumerate(images, first_offset)
    ]
    outputs = []
    for start in range(0, len(records), batch_size):
        chunk = records[start : start + batch_size]
        values = [record.value for record in chunk]
        origins = [
            origin_of(record, record.offset - 1 if record.offset else None, None, config.labels) for record in chunk
        ]
        outcomes = Job(monitor.bundle.preprocessing, messages, values, 600, 0).run()
        batch, measured = InputBatch(chunk, origins, None), ImageBatch.measured(monitor, origins, values, outcomes, 0)
        measured, nulls = reader.read(chunk, measured)
        steps = streams.judge(monitor.bundle.detector, monitor.model_id, batch, measured)
        outputs += encoder.encode(monitor, batch, steps, nulls).transaction.outputs
    return outputs


def store(place, outputs, offset=1, key=None):
    with Archive(place, key) as archive:
        for output in outputs:
            if (data_set := output.topic.removeprefix("t.")) in SCHEMAS:
                archive.add(data_set, output.value, "name")
        archive.flush({"t": offset})
    return place


def rewrite(log, data_set, change):
    """`change` takes a row, and gives the rows to put in its place."""
    for file in log.glob(f"{data_set}/*/*"):
        table = pq.ParquetFile(file).read()
        pq.write_table(
            pa.Table.from_pylist([new for row in table.to_pylist() for new in change(row)], table.schema), file
        )
