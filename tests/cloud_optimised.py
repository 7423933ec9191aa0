"""Fails unless GDAL's validator takes each of the given files for a cloud-optimised GeoTIFF."""

import sys

from osgeo_utils.samples.validate_cloud_optimized_geotiff import validate

for path in sys.argv[1:]:
    warnings, errors, _ = validate(path, full_check=True)
    if warnings or errors:
        sys.exit(f"{path}: {warnings + errors}")
