"""`unwrap` beside whirlwind and SNAPHU, on three hard cases with known truth."""

import importlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType

import numpy as np
import snaphu
import whirlwind
from common import Bench, Row, instruction_sets, read, timed, write
from scipy import ndimage

SIZE = 1024
# None of these was used to choose the method's constants.
SEEDS = range(1000, 1010)
Result = tuple[float, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Scene:
    looks: int
    interferogram: np.ndarray
    truth: np.ndarray
    coherence: np.ndarray
    land: np.ndarray

    def score(self, phase: np.ndarray, components: np.ndarray) -> tuple[float, float, float]:
        """Per cent of coherent pixels: on the right cycle; in the largest component of the piece
        of land where that holds least; and off the cycle of their own component."""
        coherent = self.land & (self.coherence > 0.3)
        cycles = np.round((phase - self.truth) / (2 * np.pi))[coherent]
        pieces, labels = ndimage.label(self.land)[0][coherent], components[coherent]

        def commonest(values: np.ndarray) -> int:
            return int(np.unique(values[np.isfinite(values)], return_counts=True)[1].max(initial=0))

        each_piece = [pieces == piece for piece in np.unique(pieces)]
        right = sum(commonest(cycles[piece]) for piece in each_piece)
        largest = min(commonest(labels[piece & (labels > 0)]) / piece.sum() for piece in each_piece)
        trusted = [cycles[labels == label] for label in np.unique(labels[labels > 0])]
        unmarked = sum(len(part) - commonest(part) for part in trusted)
        return 100 * right / len(cycles), 100 * largest, 100 * unmarked / len(cycles)


def ours(bench: Bench, method: str, simd: str, scene: Scene) -> Result:
    source, output = bench.scratch / "case.int.tif", bench.scratch / "unwrapped"
    write(source, scene.interferogram)
    write(bench.scratch / "case.cor.tif", abs(scene.interferogram).clip(0, 1))
    command = ["unwrap", source, "-o", output, "--method", method, "-w", 1, "--overwrite"]
    seconds, _ = bench.run(*command, simd=simd)
    return seconds, read(output / "case.unw.tif")[0], read(output / "case.conncomp.tif")[0]


def peer(unwrap: Callable[..., tuple[np.ndarray, np.ndarray]], scene: Scene) -> Result:
    coherence, before = abs(scene.interferogram).clip(0, 1), os.times()
    seconds, (phase, components) = timed(
        partial(unwrap, scene.interferogram, coherence, float(scene.looks), mask=scene.land)
    )
    # SNAPHU works in a child process.
    seconds += sum(os.times()[2:4]) - sum(before[2:4])
    return seconds, np.asarray(phase), np.asarray(components)


def load_cases(bench: Bench) -> ModuleType:
    sys.dont_write_bytecode = True
    sys.path.append(str(bench.data.resolve().parent / "tools"))
    return importlib.import_module("unwrap_cases")


def measure(bench: Bench) -> list[Row]:
    cases, sets = load_cases(bench), instruction_sets()
    programs: list[tuple[str, Callable[[Scene], Result], int | None]] = [
        *[(f"`merge`, {simd}", partial(ours, bench, "merge", simd), None) for simd in sets],
        ("`grow`", partial(ours, bench, "grow", sets[0]), None),
        ("whirlwind", partial(peer, whirlwind.unwrap), None),
        ("SNAPHU, first seed", partial(peer, snaphu.unwrap), 1),
    ]
    rows = []
    for case, looks in cases.LOOKS.items():
        scenes = [Scene(looks, *cases.simulate(case, SIZE, seed)) for seed in SEEDS]
        for name, unwrap, count in programs:
            results = [(scene, unwrap(scene)) for scene in scenes[:count]]
            scores = np.array([scene.score(*result[1:]) for scene, result in results])
            rows.append(
                {
                    "case": case,
                    "program": name,
                    "CPU seconds": float(np.median([result[0] for _, result in results])),
                    "right, median": f"{np.median(scores[:, 0]):.2f}",
                    "right, worst": f"{scores[:, 0].min():.2f}",
                    "largest component, worst": f"{scores[:, 1].min():.1f}",
                    "wrong and unmarked, worst": f"{scores[:, 2].max():.2f}",
                }
            )
    return rows
