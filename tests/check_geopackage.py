"""Checks a GeoPackage with GDAL's validator, and its spatial index with SQLite's."""

import sqlite3
import sys

from osgeo_utils.samples import validate_gpkg

validate_gpkg.check(sys.argv[1], extra_checks=True)
database = sqlite3.connect(sys.argv[1])
for check in ["PRAGMA integrity_check", "SELECT rtreecheck('rtree_segments_geom')"]:
    assert database.execute(check).fetchall() == [("ok",)]
