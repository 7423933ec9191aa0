"""Has MintPy load and invert an export, and prints its velocities.

Usage: mintpy_velocity.py FOLDER
"""

import contextlib
import os
import sys

import h5py
import numpy as np

os.environ["MPLBACKEND"] = "Agg"
from mintpy.cli import smallbaselineApp

os.chdir(sys.argv[1])
with open("swathflow.cfg", "a") as template:
    template.write("mintpy.plot = no\n")
with contextlib.redirect_stdout(sys.stderr):
    smallbaselineApp.main(["swathflow.cfg", "--end", "velocity"])
with h5py.File("velocity.h5") as result:
    np.savetxt(sys.stdout, result["velocity"][:].ravel())
