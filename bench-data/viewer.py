"""The console's first view of large rasters without overviews, and its finished one."""

import json
import math
import shutil
import subprocess
from itertools import product
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import h5py
import numpy as np
import psutil
from common import Bench, Row
from large import mosaic

# As in the page, for a window of 1366 x 768.
MAP_ROWS, MAP_COLS, DRAFT_SECONDS = 570, 894, 0.07


def write_burst(path: Path) -> None:
    """Speckle in a slanted footprint, with the short mantissas of OPERA's products."""
    rows, cols, rng = 4800, 20_000, np.random.default_rng(1)
    with h5py.File(path, "w") as file:
        image = file.create_dataset(
            "data/VV", (rows, cols), "complex64", chunks=(128, 128), compression=4, shuffle=True
        )
        for top in range(0, rows, 128):
            row, col = np.ogrid[top : min(top + 128, rows), :cols]
            parts = rng.standard_normal((len(row), 2 * cols), "float32")
            samples = (parts.view("uint32") & 0xFFFFE000).view("complex64")
            image[top : top + 128] = np.where(abs(row - 1400 - col / 10) < 1400, samples, np.nan)
        file["data/x_coordinates"] = 500_000 + 5.0 * np.arange(cols)
        file["data/y_coordinates"] = 5_000_000 - 10.0 * np.arange(rows)
        file["data/projection"] = np.int32(32633)
        file["identification/zero_doppler_start_time"] = np.bytes_("2020-01-01 16:16:51.013157")


def view(bench: Bench, name: str, path: Path) -> Row:
    command = [str(bench.program), "serve", str(path.parent), "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as console:
        assert console.stdout
        base, token = json.loads(console.stdout.readline())["address"].split("/?token=")

        def get(route: str, **query: object) -> bytes:
            address = f"{base}/api/{route}?{urlencode({'path': path.name} | query)}"
            return urlopen(Request(address, headers={"Authorization": f"Bearer {token}"})).read()

        def seconds() -> float:
            return sum(psutil.Process(console.pid).cpu_times()[:2])

        try:
            started, raster = seconds(), json.loads(get("raster"))
            get("labels")
            level = round(math.log2(max(raster["rows"] / MAP_ROWS, raster["cols"] / MAP_COLS)))
            counts = [math.ceil(raster[axis] / 256 / 2**level) for axis in ("rows", "cols")]
            ends = dict(zip(["low", "high"], raster["range"], strict=True))
            found: Row = {"raster": name, "tiles": math.prod(counts)}
            limits = {"first view": {"seconds": DRAFT_SECONDS}, "every block read": {}}
            for column, limit in limits.items():
                for row, col in product(*map(range, counts)):
                    get("tile", level=level, row=row, col=col, **ends, **limit)
                found[column] = seconds() - started
            return found
        finally:
            console.terminate()


def measure(bench: Bench) -> list[Row]:
    folder = bench.scratch / "viewer"
    labels, means, burst = folder / "labels.tif", folder / "means.tif", folder / "20200101.h5"
    bench.run("segment", mosaic(bench, 40_000, 40_000), "-o", labels, "--mean", means)
    write_burst(burst)
    sample = Path(shutil.copy(next((bench.data / "formats").glob("OPERA_L2_CSLC*.h5")), folder))
    rasters = {"labels, 40,000 x 40,000": labels, "their means, 3 bands": means}
    rasters |= {"a simulated burst": burst, "OPERA's sample burst": sample}
    return [view(bench, name, path) for name, path in rasters.items()]
