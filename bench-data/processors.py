"""`invert --method l2` beside MintPy, on one built project of each processor that MintPy loads."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import mintpy
import numpy as np
import rasterio
from common import Bench, Row

REFERENCE = (30, 5)
ISCE = {"processor": "isce", "metaFile": "none"}
# MintPy's options for loading each project.
PROJECTS = {
    "aria_tools": {
        "processor": "aria",
        "unwFile": "stack/unwrapStack.vrt",
        "corFile": "stack/cohStack.vrt",
        "connCompFile": "stack/connCompStack.vrt",
        "demFile": "DEM/glo_90.dem.vrt",
        "incAngleFile": "incidenceAngle/*.vrt",
    },
    "gamma": {
        "processor": "gamma",
        "demFile": "sim_20210105_4rlks.rdc.dem",
        "unwFile": "*/*/diff*.unw",
        "corFile": "*/*/filt*.cor",
    },
    "gmtsar": {
        "processor": "gmtsar",
        "metaFile": "raw/*.PRM",
        "baselineDir": "raw/baseline_table.dat",
        "unwFile": "intf_all/*/unwrap_ll.grd",
        "corFile": "intf_all/*/corr_ll.grd",
        "demFile": "topo/dem.grd",
    },
    "hyp3": {"processor": "hyp3", "unwFile": "*/*_unw_phase.tif", "corFile": "*/*_corr.tif"},
    "nisar_gunw": {"processor": "nisar", "unwFile": "*.h5", "demFile": "dem.tif"},
    "roi_pac": {"processor": "roipac", "unwFile": "*.unw", "corFile": "*.cor"},
    "snap": {"processor": "snap", "unwFile": "*/*/*/Unw*.img", "corFile": "*/*/*/coh*.img"},
    "stripmap_stack": ISCE | {"unwFile": "Igrams/*/*.unw", "corFile": "Igrams/*/*.cor"},
    "tops_stack": ISCE | {"unwFile": "merged/*/*/*.unw", "corFile": "merged/*/*/*.cor"},
}


def prepare(name: str, project: Path) -> None:
    """Write the project, and what MintPy needs beside it."""
    sys.dont_write_bytecode = True
    sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
    built = importlib.import_module("processor_projects")
    getattr(built, name)(project)
    if name == "nisar_gunw":
        built.translated(project / "dem.tif", built.ONES, built.UTM)
    if name == "gamma":
        built.put(project / "sim_20210105_4rlks.rdc.dem", built.ONES.astype(">f4"))
        size = built.lines(": ", range_samp_1=built.COLS, az_samp_1=built.ROWS)
        built.put(project / "sim_20210105_4rlks.diff_par", f"Gamma\n\ntitle: DEM\n{size}")
    # MintPy needs ISCE2 itself to write these.
    for first, second in built.PAIRS if PROJECTS[name]["processor"] == "isce" else []:
        for header in project.glob(f"**/{built.named(first, second)}/*.vrt"):
            facts = {"PROCESSOR": "isce", "WIDTH": built.COLS, "LENGTH": built.ROWS}
            facts |= {"WAVELENGTH": built.WAVELENGTH, "DATE12": f"{first:%y%m%d}-{second:%y%m%d}"}
            facts |= {"P_BASELINE_TOP_HDR": 0, "P_BASELINE_BOTTOM_HDR": 0, "INTERLEAVE": "BIL"}
            facts |= {"DATA_TYPE": "float32", "BANDS": 1 + header.name.count(".unw")}
            built.put(header.with_suffix(".rsc"), built.lines(" ", **facts))


def mintpy_velocity(name: str, project: Path, work: Path) -> np.ndarray:
    """Load the project with MintPy's own readers, and invert it without weights."""
    options = {
        key: value if key == "processor" else project / value
        for key, value in PROJECTS[name].items()
    }
    text = "".join(f"mintpy.load.{key} = {value}\n" for key, value in options.items())
    work.mkdir()
    (work / "project.txt").write_text(text + "HEADING = -12\nALOOKS = 1\nRLOOKS = 1\n")
    defaults = Path(mintpy.__file__).parent / "defaults" / "smallbaselineApp.cfg"
    shutil.copy(defaults, work)
    stack = "inputs/ifgramStack.h5"
    for module, *arguments in [
        ["load_data", "-t", defaults.name, "project.txt"],
        ["reference_point", stack, "-y", str(REFERENCE[0]), "-x", str(REFERENCE[1])],
        ["ifgram_inversion", stack, "-w", "no"],
        ["timeseries2velocity", "timeseries.h5"],
    ]:
        command = [sys.executable, "-m", f"mintpy.cli.{module}", *arguments]
        done = subprocess.run(command, cwd=work, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{name}: {done.stdout[-500:]}{done.stderr[-1500:]}")
    with h5py.File(work / "velocity.h5") as result:
        return np.asarray(result["velocity"])


def ours(bench: Bench, source: Path) -> np.ndarray:
    output, reference = bench.scratch / "inverted", "{},{}".format(*REFERENCE)
    options = ["--method", "l2", "--reference-pixel", reference, "--overwrite"]
    bench.run("invert", source, "-o", output, *options)
    with rasterio.open(output / "velocity.tif") as result:
        return np.asarray(result.read(1))


def measure(bench: Bench) -> list[Row]:
    rows: list[Row] = []
    for name in PROJECTS:
        folder = bench.scratch.resolve() / "processor"
        shutil.rmtree(folder, ignore_errors=True)
        prepare(name, folder / "project")
        before = ours(bench, folder / "project")
        theirs = mintpy_velocity(name, folder / "project", folder / "mintpy")
        results = {
            "the project": before,
            "once MintPy has loaded it": ours(bench, folder / "project"),
            "MintPy's `inputs`": ours(bench, folder / "mintpy"),
        }
        worst = {key: f"{1000 * np.nanmax(abs(it - theirs)):.4f}" for key, it in results.items()}
        rows.append({"project": f"`{name}`", "pixels": int(np.isfinite(before).sum())} | worst)
    return rows
