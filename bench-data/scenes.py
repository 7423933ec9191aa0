"""The variance that the segments explain on each optical scene, beside fast-slic at its best."""

from itertools import combinations, product

import numpy as np
import rasterio
from common import Bench, Row, read
from segment import CONGO, CROP, WINDOW, explained_variance, fast_slic

# fast-slic's labels are 16 bits, and it marks unassigned pixels with the largest.
MOST_SEGMENTS = 65_000


def eight_bits(bands: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Three bands as fast-slic takes them. One stretch for all keeps their weights."""
    if bands.dtype != np.uint8:
        low, high = np.percentile(bands[:, valid], [0.1, 99.9])
        bands = np.clip((bands - low) / (high - low) * 255, 0, 255).astype(np.uint8)
    return np.ascontiguousarray((bands * valid).transpose(1, 2, 0))


def at_least(
    count: int, pixels: np.ndarray, valid: np.ndarray, **settings: object
) -> np.ndarray | None:
    """fast-slic's labels, asking for more until it makes `count` segments on the valid pixels."""
    asked = int(count / valid.mean())
    while asked <= MOST_SEGMENTS:
        labels = fast_slic(pixels, asked, **settings) * valid
        made = np.count_nonzero(np.bincount(labels[valid]))
        if made >= count:
            return labels
        asked = int(asked * count / made * 1.01) + 1
    return None


def measure(bench: Bench) -> list[Row]:
    rows, target = [], bench.scratch / "labels.tif"
    for source in sorted(bench.data.glob("optical/*/*.tif")):
        # All of Congo would overflow fast-slic's labels.
        crop, window = (["--crop", CROP], WINDOW) if source == bench.data / CONGO else ([], None)
        ours = bench.summary("segment", source, "-o", target, *crop, "--overwrite")
        with rasterio.open(source) as scene:
            image = scene.read(window=window)
        labels = read(target)[0]
        valid = labels > 0
        # It takes three bands, so it gets the first three, and the three with the most variance.
        spreads = image[:, valid].std(axis=1)
        widest = max(
            combinations(range(len(image)), 3), key=lambda bands: spreads[list(bands)].sum()
        )
        tries = []
        for bands, lab, compactness in product({(0, 1, 2), widest}, (True, False), (5, 10, 20, 40)):
            pixels = eight_bits(image[list(bands)], valid)
            theirs = at_least(
                ours["segments"], pixels, valid, convert_to_lab=lab, compactness=compactness
            )
            if theirs is not None:
                tries.append((explained_variance(image, theirs), len(np.unique(theirs[valid]))))
        rows.append(
            {
                "scene": source.parent.name,
                "our segments": ours["segments"],
                "we explain": explained_variance(image, labels),
                "its segments": max(tries)[1],
                "it explains": max(tries)[0],
            }
        )
    return rows
