"""The program's results as xarray's datasets."""

import json
import os
import re
import warnings
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ._results import attributes, extra

_MANIFEST_FORMAT = 1
_DATE = r"\d{8}(?:T\d{6})?"
_DATED = re.compile(rf"({_DATE}(?:_{_DATE})?)\.?(.*)")
_STACKS = {
    "slc": "slcs",
    "amp": "amplitude",
    "int": "interferograms",
    "cor": "coherence",
    "unw": "unwrapped",
    "conncomp": "components",
}
_TAGS = ["DESCRIPTION", "UNITS", "SIGN", "CLASSES"]
_CHUNK = 2048


def _time(date: str) -> np.datetime64:
    seconds = f"{date}T000000"[:15]
    return np.datetime64(re.sub(r"(....)(..)(..T..)(..)(..)", r"\1-\2-\3:\4:\5", seconds), "ns")


def _layer(path: Path) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", extra("rasterio.errors").NotGeoreferencedWarning)
        layer = extra("rioxarray").open_rasterio(path, chunks=(1, _CHUNK, _CHUNK), lock=False)
    return layer.squeeze("band", drop=True) if layer.sizes["band"] == 1 else layer


def open(folder: str | os.PathLike[str]) -> Any:
    """Opens a folder that the program wrote, and reads its pixels only when they are needed.

    It needs `pip install 'swathflow[xarray]'`.

    Returns
    -------
    xarray.Dataset
        A variable for each layer, with its units and the CRS. Those of dates, such as
        `timeseries`, have the dimension `time`, and those of pairs have `pair`.

    Examples
    --------
    >>> import swathflow
    >>> swathflow.open("motion").timeseries.sel(time="2020").mean("time")  # doctest: +SKIP
    """
    if not isinstance(folder, str | os.PathLike):
        raise TypeError(f"`folder` must be a path, not {type(folder).__name__}")
    try:
        manifest = json.loads(Path(folder, "manifest.json").read_bytes())
        version, files = manifest["swathflow_manifest"], manifest["files"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ValueError(f"`folder` {folder} holds no finished result: {error}") from None
    if version != _MANIFEST_FORMAT:
        raise ValueError(f"`folder` {folder} is of a later version of swathflow")
    xarray, dataset = extra("xarray"), {}
    stacks: dict[str, dict[str, Any]] = {}
    for file in sorted(map(PurePosixPath, files)):
        dated, parent = _DATED.fullmatch(file.stem), file.parent.name
        if file.suffix not in (".tif", ".img") or parent not in ("", "timeseries", "geometry"):
            continue
        if dated:
            name = parent or _STACKS.get(dated[2], dated[2])
            stacks.setdefault(name, {})[dated[1]] = _layer(Path(folder, file))
        else:
            dataset[file.stem.replace(".", "_")] = _layer(Path(folder, file))
    for name, layers in stacks.items():
        dim, labels = ("pair", [*layers]) if "_" in min(layers) else ("time", [*map(_time, layers)])
        stack = xarray.concat([*layers.values()], dim, coords="minimal", compat="override")
        dataset[name] = stack.assign_coords({dim: labels})
    if not dataset:
        raise ValueError(f"`folder` {folder} has no rasters of its own; open a folder within it")
    shared = dataset.get("velocity", next(iter(dataset.values()))).attrs
    tags = {key: shared[key] for key in ("WAVELENGTH_METRES", "REFERENCE_PIXEL") if key in shared}
    for layer in dataset.values():
        own = attributes({key: layer.attrs[key] for key in _TAGS if key in layer.attrs})
        layer.attrs = own | {key: layer.attrs[key] for key in ["_FillValue"] if key in layer.attrs}
    return xarray.Dataset(dataset, attrs=attributes(tags) | {"command": manifest["command"]})
