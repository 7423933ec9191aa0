"""The paper's experiment: each strategy against the labels of the whole image."""

import numpy as np
from common import Bench, Row, read
from PIL import Image, ImageDraw
from segment import CONGO, CROP

STRATEGIES = ["independent", "checkerboard", "recompute", "seamless"]
PARANA = "optical/landsat8_parana_u16/LC08_224078_20200518_B432.tif"

# Name, file, options and tile. The first two are the paper's settings.
SETTINGS = [
    ("Congo, step 25, M 20, tile 500", CONGO, ["--crop", CROP, "--compactness", "20"], 500),
    (
        "Congo, step 50, M 20, tile 1000",
        CONGO,
        ["--crop", CROP, "--compactness", "20", "--step", "50"],
        1000,
    ),
    ("Congo, defaults, tile 250", CONGO, ["--crop", CROP], 250),
    ("Paraná, defaults, tile 500", PARANA, [], 500),
]

# The operators of each stage. `seamless` has no phases: it clusters, and then connects.
STAGES = {
    "read": ["Read", "Quantise"],
    "first": ["Tile", "EvenTile", "Seed", "Iterate", "Assign"],
    "second": ["OddTile", "Buffer", "Patch", "FindFragments", "JoinPieces", "Adopt"],
    "write": ["Paint", "Encode", "Store"],
}


def share_cut(labels: np.ndarray, tile: int) -> float:
    """Of the pairs of pixels with data that face each other across a border of tiles."""
    before = np.concatenate([each[tile - 1 : -1 : tile].ravel() for each in (labels, labels.T)])
    after = np.concatenate([each[tile::tile].ravel() for each in (labels, labels.T)])
    return float(np.mean((before != after)[(before > 0) & (after > 0)]))


def draw_corner(bench: Bench) -> None:
    """The corner where four tiles of a simulated scene meet, under each strategy."""
    scene, preview, edge, gap = bench.scratch / "scene.tif", bench.scratch / "preview.png", 240, 8
    bench.run("simulate", "scene", "-o", scene, "--size", "1000x1000", "--overwrite")
    picture = Image.new("RGB", (4 * edge + 3 * gap, edge + 18), "white")
    for place, strategy in enumerate(STRATEGIES):
        command = ["segment", scene, "-o", bench.scratch / "labels.tif", "--preview", preview]
        bench.run(*command, "--strategy", strategy, "--overwrite")
        corner = Image.open(preview).crop((500 - edge // 2,) * 2 + (500 + edge // 2,) * 2)
        picture.paste(corner, (place * (edge + gap), 18))
        ImageDraw.Draw(picture).text((place * (edge + gap), 0), strategy, "black", font_size=14)
    picture.quantize(128).save(bench.pictures / "tile-corner.png", optimize=True)


def measure(bench: Bench) -> list[Row]:
    draw_corner(bench)
    rows, whole, labels = [], bench.scratch / "whole.tif", bench.scratch / "labels.tif"
    for index, (name, source, options, tile) in enumerate(SETTINGS):
        command = ["segment", bench.data / source, *options, "-w", 1, "--overwrite"]
        bench.run(*command, "-o", whole, "--tile", 100_000)
        early = [f"{strategy} --tolerance 100" for strategy in STRATEGIES[:2] if index == 0]
        for strategy in STRATEGIES + early:
            tiled = [*command, "-o", labels, "--tile", tile, "--strategy", *strategy.split()]
            runs = [bench.summary(*tiled) for _ in range(3)]
            summary = min(runs, key=lambda run: run["seconds"])
            times = {
                f"{stage}, ms": round(
                    1000 * sum(summary["seconds_in"].get(each, 0) for each in operators)
                )
                for stage, operators in STAGES.items()
            }
            rows.append(
                {
                    "setting": name if strategy == STRATEGIES[0] else "",
                    "strategy": f"`{strategy}`",
                    "F-measure": bench.summary("score", labels, whole)["f_measure"],
                    "cut": share_cut(read(labels)[0], tile),
                    **times,
                    "exchanged, MB": summary["bytes_between_tiles"] / 1e6,
                }
            )
    return rows
