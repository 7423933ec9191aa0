"""`displacement` with its defaults on eleven kinds of hard ground: the worst of twenty seeds."""

import importlib
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from common import Bench, Row

# None of these was used to choose the method's constants.
SEEDS = range(5000, 5020)
Maker = Callable[[np.random.Generator], Any]


@dataclass(frozen=True)
class Score:
    """The figures of `ground_cases.py`: shares in per cent, and the error in mm."""

    holds: bool = False
    covered: float = 0.0
    wrong: float = np.nan
    rms: float = np.nan
    noise: float = np.nan


@dataclass(frozen=True)
class Scene:
    """One seed of one case, whose SLCs are in `folder / "slc"`."""

    cases: ModuleType
    folder: Path
    ground: Any
    truth: np.ndarray
    options: list[str]

    def score(self, output: Path) -> Score:
        """Score the time series, velocity and standard error in `output`."""
        with warnings.catch_warnings():
            # Ground without any series has no error to average.
            warnings.simplefilter("ignore", RuntimeWarning)
            holds, text = self.cases.score(self.ground, self.truth, output)
        figures = re.findall(r"(covered|wrong|rms|noise) +([\d.]+|nan)", text)
        return Score(bool(holds), **{name: float(value) for name, value in figures})

    def columns(self, scores: list[Score]) -> Row:
        """Give the worst of each figure, with the limits that differ between cases."""
        wrong, rms, noise = np.fmax.reduce([[it.wrong, it.rms, it.noise] for it in scores])
        covered, least = min(it.covered for it in scores), 100 * self.ground.least_covered
        return {
            "covered, % (least)": f"{covered:.1f} ({least:.0f})",
            "wrong, %": f"{wrong:.1f}",
            "RMS, mm (most)": f"{rms:.2f} ({self.ground.most_rms})",
            "noise, %": f"{noise:.1f}" if self.ground.noise.any() else "",
        }


def load_cases(bench: Bench) -> ModuleType:
    sys.dont_write_bytecode = True
    sys.path.append(str(bench.data.resolve().parent / "tools"))
    return importlib.import_module("ground_cases")


def simulate(bench: Bench, cases: ModuleType, case: str, seed: int, make: Maker) -> Scene:
    """Write the scene that `ground_cases.py CASE --seed SEED` runs on."""
    folder, rng = bench.scratch.resolve() / "ground", np.random.default_rng([seed, *case.encode()])
    shutil.rmtree(folder, ignore_errors=True)
    ground = make(rng)
    return Scene(cases, folder, ground, *cases.simulate(ground, rng, folder))


def ours(bench: Bench, scene: Scene) -> Score:
    """Run `displacement`. A scene that it refuses has nothing covered."""
    output = scene.folder / "out"
    command = [bench.program, "displacement", scene.folder / "slc", "-o", output, *scene.options]
    done = subprocess.run(list(map(str, command)), check=False, capture_output=True)
    return Score() if done.returncode else scene.score(output)


def score_cases(
    bench: Bench, cases: ModuleType, makers: dict[str, Maker], seeds: range
) -> list[Row]:
    """Give a row for each of `makers`, whose ground is simulated and scored by `cases`."""
    rows = []
    for case, make in makers.items():
        scores = []
        for seed in seeds:
            scene = simulate(bench, cases, case, seed, make)
            scores.append(ours(bench, scene))
        held = f"{sum(score.holds for score in scores)} of {len(scores)}"
        rows.append({"case": f"`{case}`", "seeds that hold": held} | scene.columns(scores))
    return rows


def measure(bench: Bench) -> list[Row]:
    cases = load_cases(bench)
    return score_cases(bench, cases, cases.CASES, SEEDS)
