"""Has MintPy fit a time function to an export, and prints its estimates as JSON.

Usage: mintpy_terms.py FOLDER OPTION...
"""

import contextlib
import json
import os
import sys

import h5py
import numpy as np
from mintpy.cli import mask, timeseries2velocity

os.chdir(sys.argv[1])
with contextlib.redirect_stdout(sys.stderr):
    mask.main(["timeseries.h5", "-m", "maskWholeSeries.h5"])
    # It solves in the series' own type, and single floats cost an acceleration 0.02 mm/yr^2.
    with h5py.File("timeseries_msk.h5", "r+") as masked:
        masked["timeseries"] = masked.pop("timeseries")[:].astype("float64")
    timeseries2velocity.main(["timeseries_msk.h5", *sys.argv[2:], "-o", "terms.h5"])
with h5py.File("terms.h5") as terms:
    print(json.dumps({name: np.nan_to_num(terms[name][:]).ravel().tolist() for name in terms}))
