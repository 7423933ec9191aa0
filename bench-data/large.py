"""`segment` on large mosaics with `--memory 1G`, and on a striped file beside a tiled one."""

from pathlib import Path

import rasterio.shutil
from common import Bench, Row
from segment import CONGO, WINDOW


def mosaic(bench: Bench, rows: int, cols: int) -> Path:
    """A VRT that repeats the Congo window."""
    size = f'xSize="{WINDOW.width}" ySize="{WINDOW.height}"'
    bands = ""
    for band in (1, 2, 3):
        sources = "".join(
            f"<SimpleSource><SourceFilename>{(bench.data / CONGO).resolve()}</SourceFilename>"
            f'<SourceBand>{band}</SourceBand><SrcRect xOff="{WINDOW.col_off}" yOff="{WINDOW.row_off}" {size}/>'
            f'<DstRect xOff="{left}" yOff="{top}" {size}/></SimpleSource>'
            for top in range(0, rows, WINDOW.height)
            for left in range(0, cols, WINDOW.width)
        )
        bands += f'<VRTRasterBand dataType="Byte" band="{band}">{sources}</VRTRasterBand>'
    path = bench.scratch / f"mosaic{rows}x{cols}.vrt"
    path.write_text(f'<VRTDataset rasterXSize="{cols}" rasterYSize="{rows}">{bands}</VRTDataset>')
    return path


def measure(bench: Bench) -> list[Row]:
    def measured(name: str, source: Path, outputs: str, command: list[object]) -> Row:
        seconds, peak = bench.run(*command, "--memory", "1G", "-w", 2, "--overwrite")
        with rasterio.open(source) as image:
            rows, cols = image.shape
        return {
            "input": f"{rows:,} x {cols:,}, {name}",
            "outputs": outputs,
            "CPU seconds": seconds,
            "CPU ns a pixel": seconds / (rows * cols) * 1e9,
            "peak RSS, MiB": round(peak),
        }

    def row(name: str, source: Path, *more: object) -> Row:
        command = ["segment", source, "-o", bench.scratch / "labels.tif", *more]
        return measured(name, source, "labels, table, polygons" if more else "labels", command)

    table, polygons = bench.scratch / "table.csv", bench.scratch / "polygons.gpkg"
    more = ["--table", table, "--polygons", polygons]
    tenth, whole = mosaic(bench, 12_649, 12_649), mosaic(bench, 40_000, 40_000)
    rows = [row("VRT", source, *options) for options in ([], more) for source in (tenth, whole)]
    polygons.unlink()
    labels, objects = bench.scratch / "labels.tif", bench.scratch / "objects.tif"
    merge = ["merge", labels, whole, "-o", objects, "--count", "100000,1000"]
    rows.append(measured("VRT", whole, "`merge`, two levels", merge))
    copy = bench.scratch / "copy.tif"
    for layout, tiled in [("tiled", True), ("striped", False)]:
        rasterio.shutil.copy(
            mosaic(bench, 4000, 40_000), copy, compress="deflate", zlevel=1, tiled=tiled
        )
        rows += [row(f"DEFLATE, {layout}", copy, *options) for options in ([], more)]
    return rows
