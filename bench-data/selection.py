"""Pair selection by a join and by a cartesian product, in swathflow and in PySpark."""

import os
import sys

import numpy as np
import psutil
from common import Bench, Row
from pyspark import RDD, SparkConf, SparkContext

ITEMS = [500, 1000, 2000, 4000]
NEAREST, ITEM_BYTES, WORKERS = 3, 1024, 2


def cpu_seconds() -> float:
    """Of this process, the JVM and Spark's Python workers."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in [own, *own.children(recursive=True)])


def select(spark: SparkContext, count: int, cartesian: bool) -> int:
    """The sum of the pairs' products, by the two ways of the Saalfeld lab's note."""
    items = spark.range(count, numSlices=WORKERS).map(
        lambda index: (index, bytes([index % 256]) * ITEM_BYTES)
    )
    table = spark.broadcast(
        [list(range(first + 1, count)[:NEAREST]) for first in range(count)],
    )
    pairs: RDD[tuple[bytes, bytes]]
    if cartesian:
        wanted = items.cartesian(items).filter(lambda pair: pair[1][0] in table.value[pair[0][0]])
        pairs = wanted.map(lambda pair: (pair[0][1], pair[1][1]))
    else:
        routed = items.flatMap(lambda item: [(second, item[1]) for second in table.value[item[0]]])
        pairs = routed.join(items, WORKERS).values()
    return pairs.map(
        lambda pair: int(
            np.frombuffer(pair[0], np.uint8).astype(np.uint32) @ np.frombuffer(pair[1], np.uint8)
        )
    ).sum()


def measure(bench: Bench) -> list[Row]:
    runs = bench.scaling(f"--jobs cartesian -w {WORKERS} -n 1 --items {','.join(map(str, ITEMS))}")
    ours = {(run["job"], run["items"]): run for run in runs if run["workers"] == WORKERS}
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = SparkConf().setAll(
        [
            ("spark.ui.enabled", "false"),
            ("spark.ui.showConsoleProgress", "false"),
            ("spark.local.dir", str(bench.scratch.resolve())),
        ]
    )
    rows = []
    with SparkContext(f"local[{WORKERS}]", "selection", conf=settings) as spark:
        for cartesian in [False, True] * 3:
            select(spark, ITEMS[0], cartesian)
        for count in ITEMS:
            row: Row = {"items": count}
            for name, job in [("join", "pairs"), ("cartesian", "cartesian")]:
                started = cpu_seconds()
                checksum = select(spark, count, job == "cartesian")
                row[f"our {name}"] = ours[job, count]["cpu_seconds"]
                row[f"PySpark's {name}"] = cpu_seconds() - started
                if checksum != ours[job, count]["checksum"]:
                    raise RuntimeError(f"PySpark's {name} chose other pairs than ours")
            rows.append(row)
    return rows
