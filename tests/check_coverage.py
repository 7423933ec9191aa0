"""Prints the vertices of a GeoPackage's segments, their area, and whether GEOS takes them for a coverage."""

import json
import sqlite3
import sys

import shapely

ENVELOPE_BYTES = [0, 32, 48, 48, 64]

rows = sqlite3.connect(sys.argv[1]).execute("SELECT geom FROM segments ORDER BY label")
shapes = shapely.from_wkb([blob[8 + ENVELOPE_BYTES[blob[3] >> 1 & 7] :] for (blob,) in rows])
whole = shapely.union_all(shapes)
facts = {
    "vertices": int(shapely.get_num_coordinates(shapes).sum()),
    "valid": bool(shapely.is_valid(shapes).all() and shapely.coverage_is_valid(shapes)),
    "overlap": float(shapely.area(shapes).sum() - whole.area),
    "holes": int(shapely.get_num_interior_rings(shapely.get_parts(whole)).sum()),
}
print(json.dumps(facts))
