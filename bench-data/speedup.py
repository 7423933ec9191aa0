"""Two workers against one, by the clock. It needs two cores that have nothing else to do."""

import shutil

from common import Bench, Row


def measure(bench: Bench) -> list[Row]:
    folder = (bench.scratch / "scaling").resolve()
    jobs, splits = "segment,pairs,interfere,filter,link,unwrap", "-w 1,2 -n 1,2 --repeat 5"
    runs = {
        "": bench.scaling(f"--jobs {jobs} {splits}", "-o", folder),
        ", half sea": bench.scaling(f"--jobs segment,link {splits} --sea"),
        ", `--scale 4`": bench.scaling(f"--jobs segment,link {splits} --scale 4"),
    }
    shutil.copy(folder / "scaling.svg", bench.pictures)
    return [
        {
            "job": f"`{alone['job']}`{scene}",
            "one worker, seconds": alone["seconds"],
            "speed-up, `-w 2`": threads["speed_up"],
            "speed-up, `-n 2`": processes["speed_up"],
            "exchanged, MB": processes["bytes_exchanged"] / 1e6,
        }
        for scene, series in runs.items()
        for alone, threads, processes in zip(series[::4], series[1::4], series[2::4], strict=True)
    ]
