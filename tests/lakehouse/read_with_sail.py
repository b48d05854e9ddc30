"""Runs in Sail's own environment: each statement on standard input, as Spark SQL. Prints their rows as JSON."""

import json
import sys

from pysail.spark import SparkConnectServer
from pyspark.sql import SparkSession

server = SparkConnectServer("127.0.0.1")
server.start()
spark = SparkSession.builder.remote("sc://{}:{}".format(*server.listening_address)).getOrCreate()
print(json.dumps([[list(row) for row in spark.sql(sql).collect()] for sql in json.load(sys.stdin)], default=str))
spark.stop()
server.stop()
