"""`segment` beside fast-slic on the training images of BSDS500, both with their defaults."""

import sys
from pathlib import Path

import numpy as np
from common import Bench, Row, read, write
from PIL import Image
from scenes import at_least
from scipy.io import loadmat

MEASURES = ["boundary_recall", "achievable_accuracy", "undersegmentation_error"]


def scores(bench: Bench, labels: Path, references: list[Path]) -> np.ndarray:
    """The mean of each measure over the people who drew a reference."""
    found = [bench.summary("score", labels, reference) for reference in references]
    return np.mean([[it[key] for key in MEASURES] for it in found], axis=0)


def measure(bench: Bench) -> list[Row]:
    data = bench.data / "BSDS500/data"
    photographs = sorted(data.glob("images/train/*.jpg"))
    if not photographs:
        sys.exit(f"{data} lacks BSDS500: see docs/development.md")
    ours, theirs = bench.scratch / "ours.tif", bench.scratch / "theirs.tif"
    rows: list[Row] = []
    for step in (12, 25, 40):
        both, counts = [], []
        for photograph in photographs[::2]:
            drawn = loadmat(data / f"groundTruth/train/{photograph.stem}.mat")["groundTruth"][0]
            references = [bench.scratch / f"reference{at}.tif" for at in range(len(drawn))]
            for path, reference in zip(references, drawn, strict=True):
                write(path, reference["Segmentation"][0, 0])
            bench.run("segment", photograph, "-o", ours, "--step", step, "--overwrite")
            pixels, count = np.array(Image.open(photograph)), int(read(ours).max())
            labels = at_least(count, pixels, np.ones(pixels.shape[:2], bool))
            assert labels is not None
            write(theirs, labels)
            counts.append([count, len(np.unique(labels))])
            both.append([scores(bench, it, references) for it in (ours, theirs)])
        found = np.array(both)
        for side, program in enumerate(["swathflow", "fast-slic"]):
            is_better = found[:, side, 1] > found[:, 1 - side, 1]
            rows.append(
                {"step": step, "program": program, "segments": np.mean(counts, axis=0)[side]}
                | dict(
                    zip(
                        [it.replace("_", " ") for it in MEASURES],
                        found[:, side].mean(0),
                        strict=True,
                    )
                )
                | {"images with the better accuracy": int(is_better.sum())}
            )
    return rows
