"""Consumes and commits as the worker does, and nothing else. Arguments: ADDRESS TOPIC GROUP."""

import sys
import threading

from lpath_stream.stream.cluster import Cluster
from lpath_stream.stream.commits import Committer
from lpath_stream.stream.intake import Intake
from lpath_stream.stream.topic_admin import TopicAdmin
from lpath_stream.stream.topic_names import Topics
from lpath_stream.stream.worker_config import WorkerConfig

if __name__ == "__main__":
    cluster, config = Cluster(sys.argv[1]), WorkerConfig(Topics(*sys.argv[2:]), sys.argv[3])
    intake = Intake(cluster, TopicAdmin(cluster).require(config.topics.input, ""), config)
    committer = Committer(cluster, intake.consumer, config, 2**20)
    committer.connect()
    while True:
        if batch := intake.next_batch(threading.Event()):
            committer.commit(batch, [])
