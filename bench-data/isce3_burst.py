"""Geocodes a product's only burst with isce3, on the grid of a raster, with OPERA's settings.

    isce3_burst.py PRODUCT DEM LIKE [SAVE]

It runs in conda-forge's Python, and prints the CPU seconds of `geocode_slc` and the peak MiB.
"""

import json
import os
import resource
import sys
import tempfile
import time
import xml.etree.ElementTree as ET
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", PROJ_DATA=f"{sys.prefix}/share/proj")

import isce3
import numpy as np
from osgeo import gdal
from s1reader.s1_reader import burst_from_xml


def orbit_file(annotation: Path) -> str:
    """The annotation's state vectors as an orbit file, at the even steps that isce3 needs."""
    vectors = ET.parse(annotation).findall(".//orbitList/orbit")
    start, text = np.datetime64(vectors[0].findtext("time", "")), ""
    for step, vector in enumerate(vectors):
        values = "".join(
            f"<{prefix}{axis.upper()}>{vector.findtext(f'{part}/{axis}')}</{prefix}{axis.upper()}>"
            for prefix, part in (("", "position"), ("V", "velocity"))
            for axis in "xyz"
        )
        stamp = start + np.timedelta64(10 * step, "s")
        text += f"<OSV><TAI/><UTC>UTC={stamp}</UTC><UT1/><Absolute_Orbit/>{values}</OSV>"
    return f"<File><Data_Block><List_of_OSVs>{text}</List_of_OSVs></Data_Block></File>"


def main(product: str, dem: str, like: str, save: str | None = None) -> None:
    gdal.UseExceptions()
    annotation, tiff = (next(Path(product).glob(it)) for it in ("*/s1*.xml", "*/s1*.tiff"))
    with tempfile.NamedTemporaryFile("w", suffix=".EOF") as orbit:
        print(orbit_file(annotation), file=orbit, flush=True)
        burst = burst_from_xml(str(annotation), orbit.name, str(tiff), str(annotation))[0]
    ours = gdal.Open(like)
    left, width, _, top, _, height = ours.GetGeoTransform()
    epsg = int(ours.GetSpatialRef().GetAuthorityCode(None))
    cols, rows = ours.RasterXSize, ours.RasterYSize
    grid = isce3.product.GeoGridParameters(left, top, width, height, cols, rows, epsg)
    radar, pixels = burst.as_isce3_radargrid(), np.full((rows, cols), np.nan, np.complex64)
    lines = slice(burst.first_valid_line + 4, burst.last_valid_line - 4)
    samples = slice(burst.first_valid_sample + 4, burst.last_valid_sample - 4)
    arguments = {
        "geo_data_blocks": [pixels],
        "rdr_data_blocks": [gdal.Open(str(tiff)).ReadAsArray().astype(np.complex64)],
        "dem_raster": isce3.io.Raster(dem),
        "radargrid": radar,
        "sliced_radargrid": radar[lines, samples],
        "geogrid": grid,
        "orbit": burst.orbit,
        "native_doppler": burst.doppler.lut2d,
        "image_grid_doppler": isce3.core.LUT2d(),
        "ellipsoid": isce3.core.Ellipsoid(),
        "az_carrier": burst.get_az_carrier_poly(),
        "rg_carrier": isce3.core.Poly2d(np.zeros(1)),
    }
    started = time.process_time()
    isce3.geocode.geocode_slc(
        **arguments, threshold_geo2rdr=1e-8, num_iter_geo2rdr=25, flatten=True, reramp=True
    )
    seconds = time.process_time() - started
    if save:
        np.save(save, pixels)
    print("\n" + json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))


if __name__ == "__main__":
    main(*sys.argv[1:])
