"""The interferogram and coherence of two SLCs, by the formulas.

Usage: interferogram.py ROWS COLS LOOK_ROWS LOOK_COLS WINDOW_ROWS WINDOW_COLS, with both SLCs as
complex64 on stdin. Prints each output pixel's real part, imaginary part and coherence.
"""

import sys

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

rows, cols, down, across, *window = map(int, sys.argv[1:])
slcs = np.frombuffer(sys.stdin.buffer.read(), np.complex64).reshape(2, rows, cols).astype(complex)
valid = (np.isfinite(slcs) & (slcs != 0)).all(axis=0)
a, b = np.where(valid, slcs, 0)


def looks(values):
    whole = values[: rows // down * down, : cols // across * across]
    return whole.reshape(rows // down, down, cols // across, across).sum(axis=(1, 3))


def box(values):
    padded = np.pad(looks(values), [(edge // 2,) * 2 for edge in window])
    return sliding_window_view(padded, window).sum(axis=(2, 3))


count = looks(valid)
mean = looks(a * b.conj()) / np.maximum(count, 1)
power = np.where(count > 0, box(abs(a) ** 2) * box(abs(b) ** 2), np.nan)
coherence = abs(box(a * b.conj())) / np.sqrt(power)
np.savetxt(sys.stdout, np.stack([mean.real, mean.imag, coherence], axis=-1).reshape(-1, 3))
