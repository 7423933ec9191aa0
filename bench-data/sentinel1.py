"""`coregister` on raw Sentinel-1 beside isce3: a whole burst for speed, real pixels for agreement."""

import json
import shutil
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import rasterio
from common import Bench, Row, instruction_sets, read

ISCE3 = Path(__file__).resolve().parent.parent / "target" / "isce3" / "bin" / "python"
RUNS = 3


def measure(bench: Bench) -> list[Row]:
    morocco = bench.data / "sentinel1" / "s1_morocco_pair"
    product = one_burst_of_noise(min(morocco.glob("*.SAFE")), bench.scratch)
    archive = shutil.make_archive(str(bench.scratch / "burst"), "zip", bench.scratch, product.name)
    dem, output = morocco / "dem_iw1_burst1.tif", bench.scratch / "burst"
    options = ["--dem", dem, "--dem-heights", "egm96", "-o", output, "--overwrite", "-w", 1]
    fastest, *others = instruction_sets()
    cases = [("folder", product, fastest), ("zip", archive, fastest)]
    times = {
        f"swathflow, {kind}, {simd}": min(
            bench.run("coregister", path, *options, simd=simd) for _ in range(RUNS)
        )
        for kind, path, simd in cases + [("folder", product, simd) for simd in others]
    }
    theirs, peak = geocode_with_isce3(product, dem, next(output.glob("t*/*.tif")), None)
    coherence, phase = agreement(bench)
    rows: list[Row] = [
        {"program": name, "CPU seconds": seconds, "peak RSS, MiB": mib, "speed": theirs / seconds}
        | {"coherence": "", "phase, rad": ""}
        for name, (seconds, mib) in (times | {"isce3, in memory": (theirs, peak)}).items()
    ]
    rows[0] |= {"coherence": f"{coherence:.5f}", "phase, rad": f"{phase:.4f}"}
    return rows


def one_burst_of_noise(template: Path, folder: Path) -> Path:
    """Copy a product's first burst of IW1, with noise for its pixels."""
    product = folder / template.name
    (product / "annotation").mkdir(parents=True)
    (product / "measurement").mkdir()
    shutil.copyfile(template / "manifest.safe", product / "manifest.safe")
    annotation = next(template.glob("annotation/*iw1*.xml"))
    tree = ET.parse(annotation)
    bursts = next(tree.iter("burstList"))
    bursts[:] = bursts[:1]
    bursts.set("count", "1")
    tree.write(product / "annotation" / annotation.name)
    rows, cols = (int(tree.findtext(f".//{it}PerBurst", "")) for it in ("lines", "samples"))
    noise = np.random.default_rng(0).normal(0, 60, (rows, cols, 2)).astype(np.float32)
    path = product / "measurement" / annotation.with_suffix(".tiff").name
    with rasterio.open(path, "w", "GTiff", cols, rows, 1, dtype="complex_int16") as tiff:
        tiff.write(noise.view(np.complex64)[..., 0], 1)
    return product


def agreement(bench: Bench) -> tuple[float, float]:
    """The coherence and the mean phase between our pixels and isce3's, over made-up hills."""
    azores = bench.data / "sentinel1" / "s1_azores_real_pixels"
    dem, output = bench.scratch / "hills.tif", bench.scratch / "azores"
    row, col = np.indices((1080, 900))
    hills = 400 + 200 * np.sin(row / 70 + col / 120) + 25 * np.sin(col / 9 - row / 8)
    grid = rasterio.Affine(1 / 3600, 0, -27.35, 0, -1 / 3600, 38.85)
    with rasterio.open(dem, "w", "GTiff", 900, 1080, 1, "EPSG:4326", grid, "int16") as tiff:
        tiff.write(np.rint(hills), 1)
    shutil.unpack_archive(next(azores.glob("*.zip")), bench.scratch / "unpacked")
    product = next((bench.scratch / "unpacked").iterdir())
    options = ["--dem", dem, "--dem-heights", "ellipsoid", "--no-timing-corrections"]
    bench.run("coregister", product, *options, "-o", output)
    path, saved = next(output.glob("t*/*.tif")), bench.scratch / "isce3.npy"
    geocode_with_isce3(product, dem, path, saved)
    ours, theirs = read(path)[0], np.load(saved)
    shared = (ours != 0) & np.isfinite(theirs) & (theirs != 0)
    ours, theirs = ours[shared].astype(complex), theirs[shared].astype(complex)
    both = np.vdot(theirs, ours) / (np.linalg.norm(ours) * np.linalg.norm(theirs))
    return float(abs(both)), float(np.angle(both))


def geocode_with_isce3(product: Path, dem: Path, like: Path, save: Path | None) -> list[float]:
    """The CPU seconds and the peak MiB of isce3 on the grid of the raster `like`."""
    script = Path(__file__).with_name("isce3_burst.py")
    command = [ISCE3, script, product, dem, like, *([save] if save else [])]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(printed.splitlines()[-1])
