"""Has MintPy fit a time function to a series, and prints its estimates as JSON.

Usage: mintpy_terms.py TIMESERIES.h5 OPTION...
"""

import contextlib
import json
import sys

import h5py
import numpy as np
from mintpy.cli import timeseries2velocity

output = sys.argv[1] + ".terms.h5"
with contextlib.redirect_stdout(sys.stderr):
    timeseries2velocity.main([*sys.argv[1:], "-o", output])
with h5py.File(output) as terms:
    print(json.dumps({name: np.nan_to_num(terms[name][:]).ravel().tolist() for name in terms}))
