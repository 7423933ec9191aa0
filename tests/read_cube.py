"""Opens a netCDF cube with xarray, and prints what it finds as JSON.

Usage: read_cube.py FILE
"""

import json
import sys

import numpy as np
import xarray as xr

with xr.open_dataset(sys.argv[1]) as cube:
    variables = {
        name: {
            "dims": own.dims,
            "attrs": {key: np.asarray(value).tolist() for key, value in own.attrs.items()},
            "values": [None if np.isnan(it) else it for it in own.values.ravel().tolist()],
        }
        for name, own in cube.variables.items()
        if name != "time" and own.ndim > 0
    }
    days = np.datetime_as_string(cube.time.values, "D").tolist()
    json.dump({"days": days, "coords": list(cube.coords), **variables}, sys.stdout)
