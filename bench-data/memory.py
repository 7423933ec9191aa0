"""Peak memory beside the budget, on two workers."""

from pathlib import Path

from common import Bench, Row
from segment import CONGO, WINDOW


def mosaic(bench: Bench, edge: int) -> Path:
    """A VRT of `edge` pixels a side that repeats the Congo window."""
    size = f'xSize="{WINDOW.width}" ySize="{WINDOW.height}"'
    bands = ""
    for band in (1, 2, 3):
        sources = "".join(
            f"<SimpleSource><SourceFilename>{(bench.data / CONGO).resolve()}</SourceFilename>"
            f'<SourceBand>{band}</SourceBand><SrcRect xOff="{WINDOW.col_off}" yOff="{WINDOW.row_off}" {size}/>'
            f'<DstRect xOff="{left}" yOff="{top}" {size}/></SimpleSource>'
            for top in range(0, edge, WINDOW.height)
            for left in range(0, edge, WINDOW.width)
        )
        bands += f'<VRTRasterBand dataType="Byte" band="{band}">{sources}</VRTRasterBand>'
    path = bench.scratch / f"mosaic{edge}.vrt"
    path.write_text(f'<VRTDataset rasterXSize="{edge}" rasterYSize="{edge}">{bands}</VRTDataset>')
    return path


def measure(bench: Bench) -> list[Row]:
    def row(name: str, pixels: int, budget: int, *command: object) -> Row:
        seconds, peak = bench.run(*command, "--memory", f"{budget}M", "-w", 2, "--overwrite")
        return {
            "job": name,
            "budget, MiB": budget,
            "peak RSS, MiB": round(peak),
            "CPU seconds": seconds,
            "CPU ns a pixel": round(seconds / pixels * 1e9),
        }

    rows = []
    for edge in (12_649, 40_000):
        command = ["segment", mosaic(bench, edge), "-o", bench.scratch / "labels.tif"]
        rows.append(row(f"`segment`, RGB, {edge:,} a side", edge**2, 1024, *command))
    stack, shape = bench.scratch / "wide", "32 dates of 512 x 11,800"
    bench.run("simulate", "stack", "-o", stack, "--size", "512x11800", "--overwrite")
    for budget in (2048, 900):
        command = ["link", stack, "-o", bench.scratch / "linked"]
        rows.append(row(f"`link`, {shape}", 512 * 11_800, budget, *command))
    return rows
