"""A projection to 8 and 24 nodes, from the work and traffic of as many processes on one host."""

from common import Bench, Row

BYTES_A_SECOND = {"1 Gbit/s": 1e9 / 8, "10 Gbit/s": 1e10 / 8}


def measure(bench: Bench) -> list[Row]:
    rows = []
    for run in bench.scaling("--jobs segment,interfere,filter,link,unwrap -w 1 -n 8,24 --scale 4"):
        if run["processes"] == 1:
            alone, serial = run["cpu_seconds"], run["cpu_seconds"] - sum(run["worker_seconds"])
            continue
        work, traffic = max(run["worker_seconds"]), max(run["bytes_received"])
        rows.append(
            {
                "job": f"`{run['job']}`",
                "nodes": run["processes"],
                "one node, CPU seconds": alone,
                "serial, %": f"{100 * serial / alone:.1f}",
                "busiest worker, CPU seconds": work,
                "busiest link, MB": round(traffic / 1e6),
            }
            | {
                f"projected speed-up, {link}": f"{alone / (serial + max(work, traffic / rate)):.1f}"
                for link, rate in BYTES_A_SECOND.items()
            }
        )
    return rows
