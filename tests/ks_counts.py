"""Counts the neighbours that scipy's exact two-sample KS test accepts.

Usage: ks_counts.py DATES ROWS COLS WINDOW_ROWS WINDOW_COLS ALPHA, with complex64 samples on stdin.
"""

import sys
import warnings

import numpy as np
from scipy.stats import ks_2samp

dates, rows, cols, window_rows, window_cols = map(int, sys.argv[1:6])
amplitudes = np.abs(np.frombuffer(sys.stdin.buffer.read(), np.complex64)).reshape(dates, rows, cols)
# For a p-value that rounds above 1, scipy warns and uses its asymptotic one, which is also near 1.
warnings.simplefilter("ignore", RuntimeWarning)
for row, col in np.ndindex(rows, cols):
    top, left = max(row - window_rows // 2, 0), max(col - window_cols // 2, 0)
    window = amplitudes[:, top : row + window_rows // 2 + 1, left : col + window_cols // 2 + 1]
    tests = ks_2samp(amplitudes[:, row, col, None], window.reshape(dates, -1), method="exact")
    print((tests.pvalue > float(sys.argv[6])).sum())
