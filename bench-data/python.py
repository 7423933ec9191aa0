"""The Python package beside its peers in the same process, and beside the program on files."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from timeit import repeat, timeit
from typing import Any

import link
import numpy as np
import objects
import snaphu
from common import Bench, Row, read, read_stack
from dolphin import shp
from mintpy.ifgram_inversion import estimate_timeseries
from mintpy.objects import ifgramStack
from mintpy.utils.time_func import estimate_time_func
from scipy.ndimage import uniform_filter
from skimage.measure import regionprops_table
from skimage.segmentation import slic

import swathflow

DATES = np.datetime64("2020-01-01") + 12 * np.arange(32)
NAMES = np.char.replace(DATES.astype(str), "-", "")
PAIRS = swathflow.pairs(DATES)
WAVELENGTH = 0.05546576
# The edges of the scene and of the stack.
SIZES = [(64, 64), (4000, 512)]


@dataclass
class Case:
    """A function of `arrays`, with the same work as a command and as a peer's call."""

    name: str
    arrays: list[np.ndarray]
    ours: Callable[..., object]
    command: str
    peer: str = ""
    theirs: Callable[..., object] | None = None
    peer_edge: int | None = None
    """A slow peer gets only a corner of this edge."""


def best(work: Callable[[], object]) -> float:
    """The least seconds of up to nine runs, by the clock, since SNAPHU is a process of its own."""
    first = timeit(work, number=1)
    return min([first, *repeat(work, number=1, repeat=min(8, round(2 / first)))])


def interfere_in_scipy(slcs: np.ndarray) -> None:
    powers = uniform_filter(np.abs(slcs) ** 2, (1, 7, 7))
    for first, second in PAIRS:
        mean = uniform_filter(slcs[first] * slcs[second].conj(), 7)
        np.abs(mean) / np.sqrt(powers[first] * powers[second])


def invert_in_mintpy(phases: np.ndarray, coherence: np.ndarray) -> None:
    a, b = ifgramStack.get_design_matrix4timeseries(["_".join(it) for it in NAMES[PAIRS]])
    steps = np.full((len(DATES) - 1, 1), 12 / 365.25, "float32")
    known = coherence.clip(0.05, 0.99).reshape(len(PAIRS), -1)
    roots = known / np.sqrt(1 - known**2)
    for phase, root in zip(phases.reshape(len(PAIRS), -1).T, roots.T, strict=True):
        estimate_timeseries(a, b, phase, steps, weight_sqrt=root, print_msg=False)


def fit_in_mintpy(series: np.ndarray) -> None:
    model = {"polynomial": 2, "periodic": [1.0, 0.5], "stepDate": ["20200707"]}
    estimate_time_func(model, [*NAMES], np.nan_to_num(series.reshape(len(DATES), -1)))


def scene_cases(bench: Bench, folder: Path, edge: int) -> list[Case]:
    bench.run("simulate", "scene", "-o", folder / "scene.tif", "--size", f"{edge}x{edge}")
    bench.run("segment", folder / "scene.tif", "-o", folder / "labels.tif")
    image, labels = read(folder / "scene.tif"), read(folder / "labels.tif")[0]
    both, columns = "@labels.tif @scene.tif", ["area", "centroid", "orientation", "eccentricity"]
    columns += [f"intensity_{it}" for it in ["mean", "std", "min", "max"]]
    return [
        Case(
            "segment",
            [image],
            swathflow.segment,
            "@scene.tif -o @out.tif",
            "scikit-image",
            lambda it: slic(np.moveaxis(it, 0, -1), it[0].size // 25**2),
            1000,
        ),
        Case(
            "merge",
            [labels, image],
            partial(swathflow.merge, scale=1000),
            f"{both} -o @out.tif --scale 1000",
            "scikit-image",
            partial(objects.merged_by_scikit_image, scale=1000),
            1000,
        ),
        Case(
            "features",
            [labels, image],
            swathflow.features,
            f"{both} -o @out.csv",
            "scikit-image",
            lambda labels, it: regionprops_table(labels, np.moveaxis(it, 0, -1), columns),
            1000,
        ),
    ]


def stack_cases(bench: Bench, folder: Path, edge: int) -> list[Case]:
    stack, pairs, unwrapped = (folder / name for name in ["stack", "pairs", "unwrapped"])
    bench.run("simulate", "stack", "-o", stack, "--size", f"{edge}x{edge}", "--dates", len(DATES))
    bench.run("filter", stack, "-o", pairs)
    bench.run("unwrap", pairs, "-o", unwrapped)
    bench.run("invert", unwrapped, "--coherence", pairs, "-o", folder / "line")
    slcs, coherence = read_stack(stack, "*.slc.tif"), read_stack(pairs, "*.cor.tif")
    first, window = f"pairs/{NAMES[0]}_{NAMES[1]}.int.tif", (link.HALF_WINDOW.y, link.HALF_WINDOW.x)
    terms: dict[str, Any] = {"polynomial": 2, "annual": True, "semiannual": True, "step": 20200707}
    return [
        Case(
            "shp",
            [slcs],
            swathflow.shp,
            "@stack -o @shp",
            "dolphin",
            lambda it: shp.estimate_neighbors(
                halfwin_rowcol=window, alpha=link.ALPHA, amp_stack=abs(it), method=shp.ShpMethod.KS
            ),
            96,
        ),
        Case("filter", [slcs], swathflow.filter, "@stack -o @filtered"),
        Case(
            "link",
            [slcs],
            partial(swathflow.link, dates=DATES),
            "@stack -o @linked",
            "dolphin",
            link.dolphin,
            64,
        ),
        Case(
            "interfere",
            [slcs],
            swathflow.interfere,
            "@stack -o @formed",
            "SciPy",
            interfere_in_scipy,
        ),
        Case(
            "unwrap",
            [read(folder / first)[0], coherence[0]],
            partial(swathflow.unwrap, nlooks=20),
            f"@{first} -o @one --nlooks 20",
            "snaphu-py",
            partial(snaphu.unwrap, nlooks=20),
        ),
        Case(
            "invert",
            [read_stack(unwrapped, "*.unw.tif"), coherence],
            lambda it, weights: swathflow.invert(it, DATES[PAIRS], WAVELENGTH, coherence=weights),
            "@unwrapped --coherence @pairs -o @inverted",
            "MintPy",
            invert_in_mintpy,
            64,
        ),
        Case(
            "fit",
            [read_stack(folder / "line/timeseries", "*.tif")],
            partial(swathflow.fit, dates=DATES, **terms),
            "@line -o @fitted --polynomial 2 --annual --semiannual --step 20200707",
            "MintPy, no errors",
            fit_in_mintpy,
        ),
        Case(
            "displacement",
            [slcs],
            partial(swathflow.displacement, dates=DATES, wavelength=WAVELENGTH),
            "@stack -o @motion",
        ),
    ]


def row(bench: Bench, folder: Path, case: Case) -> Row:
    command = [case.name, *case.command.replace("@", f"{folder}/").split(), "-w", 1, "--overwrite"]
    seconds, edge = best(partial(case.ours, *case.arrays)), case.arrays[0].shape[-1]
    found: Row = {"function": f"`{case.name}`", "edge": edge, "ms": 1000 * seconds}
    found |= {"the program's ms": 1000 * bench.run(*command)[0], "peer": case.peer}
    if case.theirs is None:
        return found | {"times as fast": ""}
    corners = [it[..., : case.peer_edge, : case.peer_edge].copy() for it in case.arrays]
    theirs = partial(case.theirs, *corners)
    # The first call compiles.
    if case.peer == "dolphin":
        theirs()
    return found | {"times as fast": best(theirs) / seconds * (edge / corners[0].shape[-1]) ** 2}


def measure(bench: Bench) -> list[Row]:
    rows = []
    for scene_edge, stack_edge in SIZES:
        folder = bench.scratch / f"arrays{scene_edge}"
        cases = scene_cases(bench, folder, scene_edge) + stack_cases(bench, folder, stack_edge)
        rows += [row(bench, folder, case) for case in cases]
    return rows
