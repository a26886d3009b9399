"""Consumes and commits as the worker does, and nothing else. Arguments: ADDRESS TOPIC GROUP."""

import sys
import threading

from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Partition
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.log.topic_names import Topics
from lpath_stream.worker.batch_reader import BatchReader
from lpath_stream.worker.commits import Committer, Transaction
from lpath_stream.worker.config import WorkerConfig

if __name__ == "__main__":
    cluster, config = Cluster(sys.argv[1]), WorkerConfig(Topics(*sys.argv[2:]), sys.argv[3])
    reader = BatchReader(cluster, TopicAdmin(cluster).require(config.topics.input, ""), config)
    committer = Committer(cluster, reader.member, config, 2**20)
    committer.connect()
    while True:
        if batch := reader.next_batch(threading.Event()):
            offsets = {Partition(record.topic, record.partition): record.offset + 1 for record in batch.records}
            committer.commit(Transaction([], offsets, {}, batch.membership))
