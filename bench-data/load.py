"""How CPU time grows from 1 worker to 16, and how evenly they share it."""

from common import Bench, Row


def measure(bench: Bench) -> list[Row]:
    split = "-w 16 -n 1 --scale 4"
    runs = {
        "": bench.scaling(f"--jobs segment,pairs,interfere,filter,link,unwrap {split}"),
        ", half sea": bench.scaling(f"--jobs segment,filter,link {split} --sea"),
    }
    return [
        {
            "job": f"`{alone['job']}`{scene}",
            "CPU seconds, 1 worker": alone["cpu_seconds"],
            "16 workers": many["cpu_seconds"],
            "growth, %": round(100 * (many["cpu_seconds"] / alone["cpu_seconds"] - 1)),
            "busiest over mean": many["busiest"],
            "peak RSS, MiB": many["peak_memory"] >> 20,
        }
        for scene, series in runs.items()
        for alone, many in zip(series[::2], series[1::2], strict=True)
    ]
