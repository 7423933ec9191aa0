"""`segment` beside fast-slic and scikit-image, from file to file on the Congo window."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from common import Bench, Row, instruction_sets, read, timed
from fast_slic.avx2 import SlicAvx2
from rasterio.windows import Window
from skimage.segmentation import slic

CONGO = "optical/landsat8_congo_rgb8/congo_20130728.tif"
WINDOW = Window(col_off=1050, row_off=1400, width=4000, height=4000)
CROP = f"{WINDOW.row_off},{WINDOW.col_off},{WINDOW.height},{WINDOW.width}"
STEP = 25
REPEATS = 7

Segmenter = Callable[[np.ndarray, int], np.ndarray]


def explained_variance(image: np.ndarray, labels: np.ndarray) -> float:
    """The share of the variance, summed over bands, that the segments' means explain."""
    valid = labels > 0
    ids = labels[valid].astype(np.int64)
    counts = np.maximum(np.bincount(ids), 1)
    explained = total = 0.0
    for band in image:
        values = band[valid] - band[valid].mean(dtype=np.float64)
        explained += (np.bincount(ids, values) ** 2 / counts).sum()
        total += (values**2).sum()
    return explained / total


def fast_slic(pixels: np.ndarray, count: int, **settings: object) -> np.ndarray:
    labels = SlicAvx2(num_components=count, num_threads=1, **settings).iterate(pixels, max_iter=10)
    return labels.view(np.uint16) + np.uint16(1)


def scikit_image(pixels: np.ndarray, count: int) -> np.ndarray:
    return slic(pixels, n_segments=count, max_num_iter=10, start_label=1)


def run_peer(segmenter: Segmenter, source: Path, target: Path) -> None:
    with rasterio.open(source) as image:
        pixels = np.empty((WINDOW.height, WINDOW.width, image.count), np.uint8)
        image.read(window=WINDOW, out=pixels.transpose(2, 0, 1))
        place = {"crs": image.crs, "transform": image.window_transform(WINDOW)}
    labels = segmenter(pixels, WINDOW.height * WINDOW.width // STEP**2)
    layout = {"tiled": True, "compress": "zstd", "zstd_level": 1}
    shape = {"height": WINDOW.height, "width": WINDOW.width, "count": 1, "dtype": labels.dtype}
    with rasterio.open(target, "w", driver="GTiff", **shape, **place, **layout) as output:
        output.write(labels, 1)


def measure(bench: Bench) -> list[Row]:
    source, target = bench.data / CONGO, bench.scratch / "labels.tif"

    def ours(*options: str, simd: str | None = None) -> float:
        command = ["segment", source, "-o", target, "--crop", CROP, "-w", 1, "--overwrite"]
        return bench.run(*command, *options, simd=simd)[0]

    def peer(segmenter: Segmenter) -> float:
        return timed(partial(run_peer, segmenter, source, target))[0]

    contenders: dict[str, Callable[[], float]] = {
        **{f"swathflow, {simd}": partial(ours, simd=simd) for simd in instruction_sets()},
        "fast-slic, defaults": partial(peer, fast_slic),
        "fast-slic, no Lab": partial(peer, partial(fast_slic, convert_to_lab=False)),
        "fast-slic, no Lab, compactness 30": partial(
            peer, partial(fast_slic, convert_to_lab=False, compactness=30)
        ),
        "scikit-image": partial(peer, scikit_image),
    }
    with rasterio.open(source) as scene:
        image = scene.read(window=WINDOW)
    rows: dict[str, Row] = {}
    for name, contender in contenders.items():
        seconds, labels = contender(), read(target)[0]
        rows[name] = {
            "program": name,
            "CPU seconds": seconds,
            "segments": len(np.unique(labels)),
            "variance explained": explained_variance(image, labels),
        }
    # In turns, so that a busy moment does not fall on one of them. scikit-image is too slow.
    for _ in range(REPEATS - 1):
        for name, contender in list(contenders.items())[:-1]:
            rows[name]["CPU seconds"] = min(rows[name]["CPU seconds"], contender())
    return list(rows.values())
