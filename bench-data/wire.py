"""A tile of 1 MiB to bytes and back: our format, plain bincode and abomonation."""

from common import Bench, Row


def measure(bench: Bench) -> list[Row]:
    command = "cargo bench --locked -q -p swathflow-tiles --bench wire"
    printed = bench.on_all_cores(*command.split())
    return [
        {"format": name, "ms, both ends": float(milliseconds), "bytes": int(length)}
        for name, milliseconds, length in (line.split("\t") for line in printed.splitlines())
    ]
