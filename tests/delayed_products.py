"""Writes products of still ground whose phase is only tides and delays: `delayed_products.py KIND PATH`.

`tides` prints pysolid's tides instead. `cslc` takes its orbit and its tables' axes from the real product at a third argument.
"""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import h5py
import numpy as np
from pysolid.solid import solid_grid

WAVELENGTH = 0.05546576
RADIANS = 4 * np.pi / WAVELENGTH
TIMES = [datetime(2021, 1, 5, 13, 51, 54, tzinfo=UTC) + timedelta(12 * at) for at in range(6)]
PAIRS = [(first, second) for first in range(6) for second in range(first + 1, min(first + 3, 6))]
# Two and a half degrees, seen from the west.
STEP = 0.05
LONS, LATS = -118 + STEP * (np.arange(50) + 0.5), 36 - STEP * (np.arange(40) + 0.5)
AZIMUTH = 102.0


def tide(time, lons, lats):
    """Returns east, north and up, each by (latitude, longitude)."""
    steps = [np.diff(axis).mean() if len(axis) > 1 else 1 for axis in (lats, lons)]
    grid = lats[0], steps[0], len(lats), lons[0], steps[1], len(lons)
    return np.array(solid_grid(*time.timetuple()[:6], *grid))


def incidence(lons, lats):
    return 30 + 6 * (lons + 118) + 0 * lats[:, None]


def tidal_delay(time, lons, lats):
    tilt, turn = np.radians(incidence(lons, lats)), np.radians(AZIMUTH)
    look = [-np.sin(tilt) * np.sin(turn), np.sin(tilt) * np.cos(turn), np.cos(tilt)]
    return -(tide(time, lons, lats) * look).sum(0)


def tides(_):
    random = np.random.default_rng(1)
    for _ in range(2000):
        seconds = int(random.uniform(6.8e8, 1.8e9))
        lon, lat = random.uniform(-180, 180), random.uniform(-89, 89)
        print(seconds, lon, lat, *tide(datetime.fromtimestamp(seconds, UTC), [lon], [lat]).flat)


def mintpy(folder):
    folder.mkdir()
    delays = [tidal_delay(time, LONS, LATS) for time in TIMES]
    facts = {
        "X_FIRST": -118,
        "Y_FIRST": 36,
        "X_STEP": STEP,
        "Y_STEP": -STEP,
        "WAVELENGTH": WAVELENGTH,
    }
    facts |= {"CENTER_LINE_UTC": 13 * 3600 + 51 * 60 + 54.2, "HEADING": 90 - AZIMUTH}
    stack = {
        "unwrapPhase": np.array([9 + RADIANS * (delays[b] - delays[a]) for a, b in PAIRS], "f4"),
        "date": np.array([[f"{TIMES[at]:%Y%m%d}" for at in pair] for pair in PAIRS], "S8"),
    }
    angles = incidence(LONS, LATS).astype("f4")
    geometry = {"incidenceAngle": angles, "azimuthAngle": 0 * angles + AZIMUTH}
    for name, arrays in [("ifgramStack", stack), ("geometryGeo", geometry)]:
        with h5py.File(folder / f"{name}.h5", "w") as out:
            out.update(arrays)
            out.attrs.update({key: str(value) for key, value in facts.items()})


def put(out, path, axes, **layers):
    group = out.create_group(f"science/grids/{path}")
    for axis, values in axes.items():
        group.create_dataset(axis, data=values).make_scale(axis)
    for layer, values in layers.items():
        array = group.create_dataset(layer, data=values.astype("f4"))
        for dimension, axis in zip(array.dims, axes, strict=True):
            dimension.attach_scale(group[axis])


def gunw(folder):
    """The ground rises from 0 in the north by 60 m a row."""
    folder.mkdir()
    levels = np.arange(-500.0, 4000, 250)
    lons, lats = np.arange(-118.2, -115.3, 0.1), np.arange(36.2, 33.8, -0.1)
    cube_axes = {"heightsMeta": levels, "latitudeMeta": lats, "longitudeMeta": lons}
    fine = {"latitude": np.arange(36.1, 33.9, -0.01), "longitude": np.arange(-118.1, -115.4, 0.01)}
    heights = 60.0 * np.arange(len(LATS))[:, None]

    def air(at, height, lons):
        """Returns the hydrostatic and the wet delay."""
        wet = (0.1 + 0.03 * np.sin(2 * at) * (1 + 0.2 * (lons + 117))) * np.exp(-height / 2000)
        return (2.8 + 0.02 * np.cos(at)) * np.exp(-height / 8000) + 0 * lons, wet

    def ionosphere(at, lons, lats):
        return 0.02 * np.sin(3 * at + 1) * (lons + 117 + 0.5 * (lats[:, None] - 35))

    def total(at):
        smooth = tidal_delay(TIMES[at], LONS, LATS) + ionosphere(at, LONS, LATS)
        return smooth + sum(air(at, heights, LONS))

    for first, second in PAIRS:
        dates = f"{TIMES[second]:%Y%m%d}_{TIMES[first]:%Y%m%d}"
        name = f"S1-GUNW-A-R-064-tops-{dates}-135154-00118W_00034N-PP-6267-v3_0_1.nc"
        with h5py.File(folder / name, "w") as out:
            out["science/radarMetaData/wavelength"] = WAVELENGTH
            phase = 40 - RADIANS * (total(second) - total(first))
            put(out, "data", {"latitude": LATS, "longitude": LONS}, unwrappedPhase=phase)
            screen = [ionosphere(at, fine["longitude"], fine["latitude"]) for at in (first, second)]
            screen = 3 - RADIANS * (screen[1] - screen[0])
            put(out, "corrections/derived/ionosphere", fine, ionosphere=screen)
            for role, at in [("secondary", first), ("reference", second)]:
                ones = -RADIANS * np.ones((len(levels), len(lats), len(lons)))
                cube = ones * tidal_delay(TIMES[at], lons, lats)
                group = "corrections/external"
                put(out, f"{group}/tides/solidEarth/{role}", cube_axes, solidEarthTide=cube)
                dry, wet = air(at, levels[:, None, None], lons)
                parts = {"troposphereHydrostatic": ones * dry, "troposphereWet": ones * wet}
                put(out, f"{group}/troposphere/HRRR/{role}", cube_axes, **parts)


def cslc(folder):
    """Prints the real product's mean tide along the range, and the longitude and latitude of its middle."""
    from pyproj import Transformer
    from scipy.interpolate import CubicHermiteSpline

    folder.mkdir()
    real, tables = h5py.File(sys.argv[3]), "metadata/processing_information/timing_corrections"
    times, ranges = (real[f"{tables}/{axis}"][()] for axis in ("zero_doppler_time", "slant_range"))
    orbit = real["metadata/orbit"]
    states = [
        np.array([orbit[f"{it}_{axis}"] for axis in "xyz"]).T for it in ("position", "velocity")
    ]
    path = CubicHermiteSpline(orbit["time"][()], *states)
    middle = [real[f"data/{axis}_coordinates"][()].mean() for axis in "xy"]
    x, y = middle[0] + 500 * np.arange(-32, 32), middle[1] - 200 * np.arange(-16, 16)
    east, north = np.meshgrid(x, y)
    ground = np.stack(Transformer.from_crs(32605, 4978).transform(east, north, 0 * east), -1)
    seen = np.full(east.shape, times.mean())
    for _ in range(20):
        seen -= ((path(seen) - ground) * path(seen, 1)).sum(-1) / 7500**2
    distance = np.linalg.norm(path(seen) - ground, axis=-1)

    def delays(at, time, distance):
        """Returns the tide's and the ionosphere's delay of the echo."""
        late, far = time - times.mean(), (distance - ranges.mean()) / 1e4
        return 0.1 + 0.008 * np.sin(2 * at) * (far + late), 0.2 + 0.01 * np.cos(at) * (late - far)

    for at, time in enumerate(TIMES):
        stamps = f"{time:%Y%m%dT%H%M%S}Z_20240504T181714Z"
        with h5py.File(
            folder / f"OPERA_L2_CSLC-S1_T087-185683-IW2_{stamps}_S1A_VV_v1.1.h5", "w"
        ) as out:
            tidal, ionospheric = delays(at, seen, distance)
            out["data/VV"] = np.exp(-1j * RADIANS * (tidal - ionospheric)).astype("c8")
            out["data/x_coordinates"], out["data/y_coordinates"] = x, y
            out["data/projection"] = np.int32(32605)
            out["metadata/processing_information/input_burst_metadata/wavelength"] = WAVELENGTH
            real.copy(orbit, out["metadata"])
            out[f"{tables}/zero_doppler_time"], out[f"{tables}/slant_range"] = times, ranges
            layers = np.array(delays(at, times[:, None], ranges), "f4")
            out[f"{tables}/los_solid_earth_tides"], out[f"{tables}/los_ionospheric_delay"] = layers
    mean = real["quality_assurance/statistics/timing_corrections/los_solid_earth_tides/mean"][()]
    print(mean, *Transformer.from_crs(32605, 4326, always_xy=True).transform(*middle))


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
