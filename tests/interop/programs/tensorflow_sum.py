"""Sums a bit for each worker under MultiWorkerMirroredStrategy."""

import json
import socket

import tensorflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()
rank = strategy.cluster_resolver.task_id
bits = strategy.run(lambda: tf.constant(1 << rank))
total = int(strategy.reduce("SUM", bits, axis=None))
print(json.dumps({"rank": rank, "host": socket.gethostname(), "sum": total}), flush=True)
