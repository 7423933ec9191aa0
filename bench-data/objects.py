"""`merge` beside scikit-image's `merge_hierarchical` with Ward's criterion, from file to file."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from common import Bench, Row, read, timed, write
from segment import CONGO, CROP, explained_variance
from skimage import graph

NAIP = "optical/naip_rgbn/m_4709963_se_14_1_20170827.tif"
PARANA = "optical/landsat8_parana_u16/LC08_224078_20200518_B432.tif"
CASES = [(NAIP, 8, 190, []), (PARANA, 12, 500, []), (CONGO, 25, 1000, ["--crop", CROP])]


def rise(rag: graph.RAG, one: int, other: int) -> float:
    (count, total), (others, their_total) = (rag.nodes[it]["sums"] for it in (one, other))
    gap = total / count - their_total / others
    return float(gap @ gap) * count * others / (count + others)


def join(rag: graph.RAG, source: int, target: int) -> None:
    both = zip(rag.nodes[source]["sums"], rag.nodes[target]["sums"], strict=True)
    rag.nodes[target]["sums"] = [one + other for one, other in both]


def reweigh(rag: graph.RAG, _: int, target: int, neighbour: int) -> dict[str, Any]:
    return {"weight": rise(rag, target, neighbour)}


def pixels_under(source: Path, segments: Path) -> np.ndarray:
    with rasterio.open(source) as scene, rasterio.open(segments) as labels:
        return scene.read(window=scene.window(*labels.bounds).round_offsets().round_lengths())


def merged_by_scikit_image(labels: np.ndarray, image: np.ndarray, scale: float) -> np.ndarray:
    """The sums come from NumPy, since `rag_mean_color` visits each pixel in Python."""
    rag = graph.RAG(labels, connectivity=1)
    rag.remove_nodes_from([0])
    counts = np.bincount(labels.ravel())
    totals = np.stack([np.bincount(labels.ravel(), band.ravel()) for band in image], axis=1)
    for node in rag:
        rag.nodes[node].update(labels=[node], sums=[float(counts[node]), totals[node]])
    for one, other, edge in rag.edges(data=True):
        edge["weight"] = rise(rag, one, other)
    objects = graph.merge_hierarchical(labels, rag, scale**2, False, True, join, reweigh)
    return ((objects + 1) * (labels > 0)).astype("uint32")


def scikit_image(source: Path, segments: Path, scale: float, target: Path) -> None:
    write(target, merged_by_scikit_image(read(segments)[0], pixels_under(source, segments), scale))


def measure(bench: Bench) -> list[Row]:
    rows: list[Row] = []
    segments, ours, theirs = (bench.scratch / f"{it}.tif" for it in ["segments", "ours", "theirs"])
    for name, step, count, crop in CASES:
        source, alone = bench.data / name, ["-w", 1, "--overwrite"]
        segment = ["segment", source, "-o", segments, "--step", step, *crop, *alone]
        segmenting = min(bench.run(*segment)[0] for _ in range(5))
        merge = ["merge", segments, source, "-o", ours, "--count", count, *alone]
        merging, summary = min(bench.run(*merge)[0] for _ in range(5)), bench.summary(*merge)
        peer = timed(partial(scikit_image, source, segments, summary["scales"][0], theirs))[0]
        image, their_labels = pixels_under(source, segments), read(theirs)[0]
        rows.append(
            {
                "scene": source.parent.name,
                "segments": summary["segments"],
                "`segment`, s": segmenting,
                "`merge`, s": merging,
                "scikit-image, s": peer,
                "times as fast": peer / merging,
                "our objects": count,
                "we explain": explained_variance(image, read(ours)[0]),
                "its objects": np.count_nonzero(np.unique(their_labels)),
                "it explains": explained_variance(image, their_labels),
            }
        )
    return rows
