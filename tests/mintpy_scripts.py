"""Runs MintPy's viewers and corrections on an export, and prints what they give as JSON.

Usage: mintpy_scripts.py FOLDER GEOMETRY ROW COL

The values are those of one pixel, on every date where they have dates.
"""

import contextlib
import json
import os
import sys

import numpy as np

os.environ["MPLBACKEND"] = "Agg"
from mintpy.cli import dem_error, solid_earth_tides, tsview, view
from mintpy.utils import readfile

folder, geometry, row, col = sys.argv[1:]
os.chdir(folder)
with contextlib.redirect_stdout(sys.stderr):
    view.main(["velocity.h5", "velocity", "--nodisplay", "--dpi", "40"])
    tsview.main(["timeseries.h5", "--yx", row, col, "--nodisplay", "--dpi", "40"])
    dem_error.main(["timeseries.h5", "-g", geometry, "-p", "1"])
    solid_earth_tides.main(["timeseries.h5", "-g", geometry, "--set-file", "tides.h5"])


def at_pixel(name, array=None):
    return readfile.read(name, datasetName=array)[0][..., int(row), int(col)].tolist()


series, attributes = readfile.read("timeseries.h5")
arrays = {name: at_pixel(geometry, name) for name in readfile.get_dataset_list(geometry)}
found = {
    "attributes": attributes,
    "missing": int(np.isnan(series).sum()),
    "series": at_pixel("timeseries.h5"),
    "velocity": at_pixel("velocity.h5", "velocity"),
    "dem_error": at_pixel("demErr.h5"),
    "tides": at_pixel("tides.h5"),
}
json.dump(found | arrays, sys.stdout)
