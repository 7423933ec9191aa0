"""Each command of version 0.1 beside that version, on inputs of many layouts, sizes and gaps."""

import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import rasterio
import rasterio.shutil
from common import Bench, Row, read
from segment import CONGO, CROP

RELEASED = Path(__file__).resolve().parent.parent / "target/released/target/release/swathflow"
# A job is repeated until it has had so many runs, or so many seconds.
REPEATS, SECONDS = 5, 6.0
HOUSTON = "radar/houston_s1_stack/slc"
WAVELENGTH = "--wavelength 0.0555"


def copy_stack(source: Path, target: Path, suffix: str, **options: str) -> None:
    target.mkdir()
    for path in source.glob("*.slc.tif"):
        rasterio.shutil.copy(path, target / path.name.replace(".tif", suffix), **options)


def copy_as_opera(source: Path, target: Path) -> None:
    target.mkdir()
    for path in source.glob("*.slc.tif"):
        slc, day = read(path)[0], path.name[:8]
        name = f"OPERA_L2_CSLC-S1_T087-185683-IW2_{day}T161651Z_20240504T181714Z_S1A_VV_v1.1.h5"
        with h5py.File(target / name, "w") as file:
            file.create_dataset("data/VV", data=slc, chunks=(128, 128), compression=4, shuffle=True)
            file["data/x_coordinates"] = 500_000 + 5.0 * np.arange(slc.shape[1])
            file["data/y_coordinates"] = 4_000_000 - 10.0 * np.arange(slc.shape[0])
            file["data/projection"] = 32611


def flood(stack: Path) -> None:
    """Leaves data only in a tenth of each SLC, in one corner."""
    for path in stack.glob("*.slc.tif"):
        with rasterio.open(path, "r+") as slc:
            row, col = np.indices(slc.shape)
            slc.write(slc.read(1) * (row + col < 0.45 * slc.width), 1)


def make_inputs(bench: Bench, at: Path) -> None:
    def run(line: str) -> None:
        bench.run(*line.replace("@", f"{at}/").split(), "-q")

    stacks = {"tiled": ("512x512", 32), "few": ("2048x2048", 6), "many": ("192x256", 120)}
    for name, (size, dates) in stacks.items():
        run(f"simulate stack -o @{name} --size {size} --dates {dates} --seed 7")
    copy_stack(at / "tiled", at / "striped", ".tif")
    copy_stack(at / "tiled", at / "raw", "", driver="ENVI")
    copy_stack(at / "tiled", at / "sea", ".tif")
    flood(at / "sea")
    copy_as_opera(at / "tiled", at / "hdf5")
    run("interfere @few -o @wrapped --looks 1x1")
    run("filter @many -o @filtered")
    run("unwrap @filtered -o @unwrapped")
    run("simulate scene -o @scene.tif --size 6000x6000 --seed 7")
    rasterio.shutil.copy(at / "scene.tif", at / "striped.tif")
    run("segment @scene.tif -o @labels.tif")


def measure(bench: Bench) -> list[Row]:
    released, at = replace(bench, program=RELEASED), bench.scratch / "release"
    at.mkdir()
    make_inputs(released, at)
    congo, data = f"{bench.data / CONGO} --crop {CROP}", bench.data
    vectors = "--table @out/table.csv --polygons @out/polygons.gpkg"
    (naip,) = (data / "optical/naip_rgbn").glob("*.tif")
    jobs = {
        "`segment`, Congo": f"segment {congo} -o @out/labels.tif",
        "`segment` with table and polygons, Congo": f"segment {congo} -o @out/labels.tif {vectors}",
        "`segment`, NAIP": f"segment {naip} -o @out/labels.tif",
        "`segment`, 6000², striped": "segment @striped.tif -o @out/labels.tif",
        "`features`, 6000²": "features @labels.tif @scene.tif -o @out/table.csv",
        "`phase`, 2048²": "phase @few/20200101.slc.tif -o @out/phase.tif",
        "`coregister`, 6 dates of 2048²": "coregister @few -o @out",
        "`interfere`, the same": "interfere @few -o @out",
        "`unwrap`, their pairs": "unwrap @wrapped -o @out",
        "`shp`, 32 dates of 512²": "shp @tiled -o @out",
        "`filter`, the same": "filter @tiled -o @out",
        "`link`, the same": "link @tiled -o @out",
        "`link`, striped": "link @striped -o @out",
        "`link`, raw": "link @raw -o @out",
        "`link`, HDF5": "link @hdf5 -o @out",
        "`link`, nine tenths no data": "link @sea -o @out",
        "`link`, 6 dates of 2048²": "link @few -o @out",
        "`link`, 120 dates of 192 x 256": "link @many -o @out",
        "`invert`, their pairs": "invert @unwrapped -o @out",
        "`displacement`, 32 dates of 512²": "displacement @tiled -o @out",
        "`displacement`, nine tenths no data": "displacement @sea -o @out",
        "`displacement`, 120 dates": "displacement @many -o @out",
        "`displacement`, Houston": f"displacement {data / HOUSTON} -o @out {WAVELENGTH}",
    }

    def seconds(program: Bench, line: str) -> float:
        shutil.rmtree(at / "out", ignore_errors=True)
        (at / "out").mkdir()
        return program.run(*line.replace("@", f"{at}/").split(), "-w", 1, "-q")[0]

    rows = []
    for name, line in jobs.items():
        runs: list[list[float]] = []
        while len(runs) < 2 or (len(runs) < REPEATS and np.sum(runs) < SECONDS):
            runs.append([seconds(program, line) for program in (bench, released)])
        own, old = map(float, np.min(runs, axis=0))
        rows.append({"job": name, "CPU seconds": own, "0.1's": old, "times as fast": old / own})
    return rows
