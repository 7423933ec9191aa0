"""`link`'s phase error on stacks of known coherence, beside the Cramér-Rao bound and dolphin's."""

import shutil
from collections.abc import Callable
from datetime import date, timedelta

import numpy as np
import rasterio
from common import Bench, Row, read_stack
from dolphin import HalfWindow, shp
from dolphin.phase_link import run_phase_linking
from link import phase_error

Model = Callable[[np.ndarray], np.ndarray]

SIZE = (160, 224)
REPEAT_DAYS = 12
MM_PER_RADIAN = 55.46576 / (4 * np.pi)
WINDOW, SMALL_WINDOW = (15, 21), (5, 5)
# dolphin finds no neighbours within half a window of the edge, so errors leave that out.
INNER = np.s_[:, WINDOW[0] // 2 : -(WINDOW[0] // 2), WINDOW[1] // 2 : -(WINDOW[1] // 2)]
# dolphin is slow, so where it runs, both programs are scored on this corner.
CORNER = np.s_[:, :96, :128]


def decaying(lasting: float) -> Model:
    return lambda days: (0.7 - lasting) * np.exp(-abs(days) / 48) + lasting


def seasonal(days: np.ndarray) -> np.ndarray:
    return 0.4 * np.exp(-abs(days) / 36) + 0.3 * np.cos(np.pi * days / 365.25) ** 4


def fading(days: np.ndarray) -> np.ndarray:
    """Ansari et al. 2021: parts of the signal whose phase drifts, and which fade."""
    quick = 0.18 * np.exp(-abs(days) / 11 + 0.03j * days)
    return quick + 0.25 * np.exp(-abs(days) / 50 + 0.002j * days) + 0.13


def coherence(model: Model, dates: int) -> np.ndarray:
    days = REPEAT_DAYS * np.arange(dates)
    matrix = model(days[:, None] - days).astype(complex)
    np.fill_diagonal(matrix, 1)
    return matrix


def bound(model: Model, dates: int, looks: int) -> float:
    """The least RMS error of an unbiased estimator that knows the model."""
    magnitudes = abs(coherence(model, dates))
    information = 2 * looks * (magnitudes * np.linalg.inv(magnitudes) - np.eye(dates))
    return float(np.sqrt(np.diag(np.linalg.inv(information[1:, 1:])).mean()))


def simulate(model: Model, dates: int) -> tuple[np.ndarray, np.ndarray]:
    """Independent pixels of one distribution, and their true phase."""
    random = np.random.default_rng(dates)
    speckle = random.normal(size=(dates, *SIZE, 2)) @ [1, 1j]
    truth = np.append(0, random.uniform(-np.pi, np.pi, dates - 1))[:, None, None] + np.zeros(SIZE)
    samples = np.tensordot(np.linalg.cholesky(coherence(model, dates)), speckle, 1)
    return (samples * np.exp(1j * truth)).astype(np.complex64), truth


def link(bench: Bench, samples: np.ndarray, *options: object) -> np.ndarray:
    stack, output = bench.scratch / "modelled", bench.scratch / "linked"
    shutil.rmtree(stack, ignore_errors=True)
    stack.mkdir()
    for number, plane in enumerate(samples):
        path = stack / f"{date(2020, 1, 1) + timedelta(REPEAT_DAYS * number):%Y%m%d}.tif"
        with rasterio.open(path, "w", "GTiff", *plane.shape[::-1], 1, dtype=plane.dtype) as raster:
            raster.write(plane, 1)
    bench.run("link", stack, "-o", output, *options, "--overwrite")
    return read_stack(output, "*.slc.tif")


def dolphin_error(samples: np.ndarray, truth: np.ndarray) -> float:
    """The least of EMI's and EVD's, with the KS test and with its own default, the GLRT."""
    half, amplitudes = HalfWindow(y=WINDOW[0] // 2, x=WINDOW[1] // 2), np.abs(samples)
    errors = []
    for method, alpha in [(shp.ShpMethod.KS, 0.05), (shp.ShpMethod.GLRT, 0.001)]:
        neighbours = shp.estimate_neighbors(
            halfwin_rowcol=(half.y, half.x),
            alpha=alpha,
            amp_stack=amplitudes,
            mean=amplitudes.mean(0),
            var=amplitudes.var(0),
            nslc=len(samples),
            method=method,
        )
        for use_evd in (False, True):
            linked = run_phase_linking(
                samples, half, use_evd=use_evd, neighbor_arrays=neighbours, compute_crlb=False
            )
            errors.append(phase_error(np.asarray(linked.cpx_phase)[INNER], truth[INNER]))
    return min(errors)


def row(case: str, ours: float, limit: float, why: str, least: float | str = "") -> Row:
    return {"case": case, "ours": ours, "bound": least, "at most": limit, "which is": why}


def without_a_test(bench: Bench) -> list[Row]:
    rows = []
    for lasting, window, aim in [(0.2, WINDOW, 0.096), (0, WINDOW, 0.2), (0.2, SMALL_WINDOW, 0.37)]:
        model, looks = decaying(lasting), window[0] * window[1]
        options = ["--test", "none", "--window", f"{window[0]}x{window[1]}"]
        for dates in (32, 33, 64):
            samples, truth = simulate(model, dates)
            ours = phase_error(link(bench, samples, *options)[INNER], truth[INNER])
            limit, why = aim, "the aim"
            if dates > 32:
                full = link(bench, samples, *options, "--ministack", dates)
                limit, why = 1.2 * phase_error(full[INNER], truth[INNER]), "1.2 x one matrix"
            case = f"g {lasting}, {looks} looks, {dates} dates"
            rows.append(row(case, ours, limit, why, bound(model, dates, looks)))
    return rows


def beside_dolphin(bench: Bench) -> list[Row]:
    stack = bench.scratch / "stack"
    bench.run("simulate", "stack", "-o", stack, "--size", "512x512", "--overwrite")
    fields = read_stack(stack, "*.slc.tif"), read_stack(stack / "truth", "*.phase.tif")
    cases: list[tuple[str, tuple[np.ndarray, np.ndarray], float | str]] = [
        ("seasonal", simulate(seasonal, 32), bound(seasonal, 32, WINDOW[0] * WINDOW[1])),
        ("fields with edges", fields, ""),
    ]
    rows = []
    for case, whole, least in cases:
        samples, truth = (np.ascontiguousarray(array[CORNER]) for array in whole)
        ours = phase_error(link(bench, samples)[INNER], truth[INNER])
        rows.append(row(case, ours, dolphin_error(samples, truth), "dolphin's best", least))
    return rows


def fading_bias(bench: Bench) -> list[Row]:
    rows = []
    for dates in (32, 64):
        samples, truth = simulate(fading, dates)
        errors = np.angle(link(bench, samples) * np.exp(-1j * truth))[INNER].mean(axis=(1, 2))
        slope = np.polyfit(REPEAT_DAYS * np.arange(dates) / 365.25, errors, 1)[0]
        case = f"fading signal, {dates} dates: bias in mm/yr"
        rows.append(row(case, float(abs(slope) * MM_PER_RADIAN), 1.0, "the aim"))
    return rows


def measure(bench: Bench) -> list[Row]:
    return without_a_test(bench) + beside_dolphin(bench) + fading_bias(bench)
