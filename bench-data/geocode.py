"""`geocode` beside gdalwarp, on layers in radar coordinates over hills."""

from functools import partial

import numpy as np
import rasterio
from common import Bench, Row, read, read_stack, timed, write
from osgeo import gdal, osr

ROWS, COLS = 2000, 8000
LAYERS = 8
REPEATS = 2


def measure(bench: Bench) -> list[Row]:
    layers, geometry, output = (bench.scratch / name for name in ("layers", "geometry", "map"))
    layers.mkdir()
    geometry.mkdir()
    along, flat = np.meshgrid(14.0 * np.arange(ROWS), 4.0 * np.arange(COLS), indexing="ij")
    across = flat + 300 * np.sin(along / 900) * np.cos(flat / 700)
    write(geometry / "lon.tif", 15 + (0.98 * across - 0.2 * along) / 78_800)
    write(geometry / "lat.tif", 45 + (0.2 * across + 0.98 * along) / 111_100)
    for layer in range(LAYERS):
        write(layers / f"{layer}.tif", np.sin(along / 500 + layer * flat / 3000).astype(np.float32))
    command = ["geocode", layers, "-o", output, "--geometry", geometry, "-w", 1, "--memory", "256M"]
    seconds, peak = min(bench.run(*command, "--overwrite") for _ in range(REPEATS))

    # As one image of several bands, so that GDAL too inverts the arrays only once.
    bands = gdal.GetDriverByName("MEM").Create("", COLS, ROWS, LAYERS, gdal.GDT_Float32)
    bands.WriteArray(read_stack(layers, "*.tif"))
    arrays = {"X_DATASET": geometry / "lon.tif", "Y_DATASET": geometry / "lat.tif"}
    keys = {"X_BAND": 1, "Y_BAND": 1, "PIXEL_STEP": 1, "LINE_STEP": 1, "PIXEL_OFFSET": 0}
    more = {
        "LINE_OFFSET": 0,
        "GEOREFERENCING_CONVENTION": "PIXEL_CENTER",
        "SRS": osr.SRS_WKT_WGS84_LAT_LONG,
    }
    bands.SetMetadata({k: str(v) for k, v in (arrays | keys | more).items()}, "GEOLOCATION")
    with rasterio.open(output / "0.tif") as ours:
        grid = {"outputBounds": ours.bounds, "width": ours.width, "height": ours.height}
        crs = ours.crs.to_wkt()
    warped = bench.scratch / "warped.tif"
    options = ["TILED=YES", "INTERLEAVE=BAND"]
    warp = partial(gdal.Warp, str(warped), bands, geoloc=True, dstSRS=crs, dstNodata=np.nan, **grid)
    warp = partial(warp, resampleAlg="bilinear", creationOptions=options)
    theirs = min(timed(lambda: warp().FlushCache())[0] for _ in range(REPEATS))
    difference = float(np.nanmedian(abs(read(warped)[0] - read(output / "0.tif")[0])))
    return [
        {"program": "swathflow", "CPU seconds": seconds, "peak RSS, MiB": peak, "differs by": ""},
        {
            "program": "gdalwarp",
            "CPU seconds": theirs,
            "peak RSS, MiB": "",
            "differs by": difference,
        },
    ]
