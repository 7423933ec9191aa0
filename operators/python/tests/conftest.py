import os
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pytest
import rasterio

warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)


class Program:
    """The swathflow program, in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder

    def run(self, line):
        command = [os.environ.get("SWATHFLOW_PROGRAM", "swathflow"), *line.split()]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def read(self, pattern):
        paths = sorted(self.folder.glob(pattern))
        assert paths, pattern
        return np.concatenate([rasterio.open(path).read() for path in paths])

    def write(self, name, values):
        values = values.reshape(-1, *values.shape[-2:])
        (self.folder / name).parent.mkdir(exist_ok=True)
        bands, rows, cols = values.shape
        with rasterio.open(
            self.folder / name, "w", "GTiff", cols, rows, bands, dtype=values.dtype
        ) as raster:
            raster.write(values)

    def has(self, pattern, values):
        """Tells whether the files have the type and the bits of `values`."""
        theirs = self.read(pattern)
        return theirs.dtype == values.dtype and np.array_equal(
            theirs.reshape(values.shape), values, equal_nan=True
        )


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path)


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    program = Program(tmp_path_factory.mktemp("simulated"))
    program.run("simulate scene -o scene.tif --size 300x410 --bands 4")
    program.run("simulate stack -o stack --size 150x170 --dates 14")
    return program


@pytest.fixture
def scene(simulated, program):
    (program.folder / "scene.tif").symlink_to(simulated.folder / "scene.tif")
    return simulated.read("scene.tif")


@pytest.fixture
def slcs(simulated, program):
    (program.folder / "stack").symlink_to(simulated.folder / "stack")
    return simulated.read("stack/*.slc.tif")


@pytest.fixture
def dates():
    return np.datetime64("2020-01-01") + 12 * np.arange(14)


@pytest.fixture
def real_data(program):
    if "SWATHFLOW_TEST_DATA" not in os.environ:
        assert "SWATHFLOW_TEST_NO_SKIP" not in os.environ
        pytest.skip("SWATHFLOW_TEST_DATA is not set")
    (program.folder / "data").symlink_to(Path(os.environ["SWATHFLOW_TEST_DATA"]).resolve())
