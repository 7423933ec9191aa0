"""`coregister` on known offsets: the worst error at coherence 0.5, and the coherence kept of 1."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import rasterio
from common import Bench, Row, read

# The offset in rows at the centre and its change down the image, and then the same in columns.
CASES = {
    "constant": [(0.5, 0.0), (-0.5, 0.0)],
    "far": [(-99.7, 0.0), (100.4, 0.0)],
    "linear": [(20.3, 3.0), (-41.6, -4.0)],
}
SIZE = 512
LARGE = 4096
RANDOM = np.random.default_rng(0)

Offsets = list[tuple[float, float]]


def speckle(shape: tuple[int, ...], band: float = 1.0, centre: float = 0.0) -> np.ndarray:
    """Unit power, in `band` of each axis' frequencies around `centre` in azimuth."""
    spectrum = RANDOM.normal(size=shape) + 1j * RANDOM.normal(size=shape)
    spectrum[np.abs(frequencies(shape[0], centre) - centre) > band / 2] = 0
    spectrum[:, np.abs(frequencies(shape[1], 0.0)) > band / 2] = 0
    samples = np.fft.ifft2(spectrum)
    return samples / samples.std()


def frequencies(length: int, centre: float) -> np.ndarray:
    return (np.fft.fftfreq(length) - centre + 0.5) % 1 - 0.5 + centre


def moved(samples: np.ndarray, offsets: Offsets, centre: float) -> np.ndarray:
    """The image in which each pixel of `samples` lies at its offset, by sums of Fourier series."""
    for (shift, change), around in zip(offsets, [centre, 0.0], strict=True):
        length = len(samples)
        middle, cycles = (length - 1) / 2, frequencies(length, around)
        sources = middle + (np.arange(length) - middle - shift) / (1 + change / length)
        waves = np.exp(2j * np.pi * np.outer(sources, cycles)) / length
        samples = (waves @ np.fft.fft(samples, axis=0)).T
    return samples


def write_pair(folder: Path, pair: list[np.ndarray]) -> None:
    folder.mkdir(exist_ok=True)
    for date, samples in zip(["20200101", "20200113"], pair, strict=True):
        rows, cols = samples.shape
        layout = {"height": rows, "width": cols, "count": 1, "dtype": "complex64"}
        with rasterio.open(folder / f"{date}.tif", "w", **layout) as raster:
            raster.write(samples.astype("complex64"), 1)


def worst_error(fit: Row, offsets: Offsets, shape: tuple[int, ...]) -> float:
    """In pixels, over the whole reference."""
    y, x = np.indices(shape) - np.reshape(fit["centre"], (2, 1, 1))
    terms = np.array([np.ones(shape), y, x, y * y, y * x, x * x])
    axes = zip(["row_coefficients", "col_coefficients"], offsets, [y, x], shape, strict=True)
    return max(
        float(np.abs(np.tensordot(fit[key], terms, 1) - shift - change * along / length).max())
        for key, (shift, change), along, length in axes
    )


def coherence(first: np.ndarray, second: np.ndarray) -> float:
    first = first * (second != 0)
    return float(abs(np.vdot(first, second)) / np.linalg.norm(first) / np.linalg.norm(second))


def measure(bench: Bench) -> list[Row]:
    stack, output = bench.scratch / "pair", bench.scratch / "aligned"

    def real(name: str) -> Callable[[], np.ndarray]:
        return lambda: read(bench.data / "radar" / name)[0].astype(complex)

    def row(name: str, first: np.ndarray, offsets: Offsets, centre: float) -> Row:
        second, command = moved(first, offsets, centre), ["coregister", stack, "-o", output]
        write_pair(stack, [first, second])
        bench.run(*command, "--overwrite")
        kept = coherence(first, read(output / "20200113.slc.tif")[0])
        # Noise with the image's own spectrum.
        phases = np.exp(2j * np.pi * RANDOM.random(second.shape))
        noise = np.fft.ifft2(np.fft.fft2(second) * phases)
        write_pair(stack, [first, 0.5 * second + 0.75**0.5 * noise])
        seconds, _ = bench.run(*command, "--overwrite", "-w", 1)
        (fit,) = json.loads((output / "offsets.json").read_text())["offsets"]
        return {
            "pair": f"{name}, {first.shape[0]}x{first.shape[1]}",
            "worst error, pixels": worst_error(fit, offsets, first.shape),
            "coherence kept": kept,
            "taps": "x".join(map(str, fit["taps"])),
            "CPU seconds": seconds,
        }

    images = [
        ("white", lambda: speckle((SIZE, SIZE)), 0.0),
        ("band 0.8 around 0.3", lambda: speckle((SIZE, SIZE), 0.8, 0.3), 0.3),
        ("Frankfurt", real("frankfurt_s1_pair/slc/20180813.tif"), 0.0),
        ("Sentinel-1 IW3", real("s1_iw3_single/20220918.tif"), 0.0),
    ]
    rows = [
        row(f"{name}, {case}", image(), offsets, centre)
        for name, image, centre in images
        for case, offsets in CASES.items()
    ]
    return [*rows, row("white, linear", speckle((LARGE, LARGE)), CASES["linear"], 0.0)]
