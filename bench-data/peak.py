"""Each kernel's arithmetic, as a share of the multiply-adds that one core can do."""

from common import Bench, Row


def measure(bench: Bench) -> list[Row]:
    command = "cargo bench --locked -q -p swathflow-kernels --bench peak"
    lines = sorted(line.split("\t") for line in bench.on_all_cores(*command.split()).splitlines())
    return [
        {
            "kernel": f"{name}, {simd}",
            "operations a pixel": int(operations),
            "ns a pixel": float(time),
            "peak, operations a ns": float(peak),
            "share, %": round(100 * int(operations) / float(time) / float(peak)),
        }
        for name, simd, operations, time, peak in lines
    ]
