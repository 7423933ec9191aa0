"""Writes the complex64 samples on stdin as a product: KIND PATH DATES ROWS COLS [EAST]."""

import sys

import h5py
import numpy as np

kind, path, dates, rows, cols, *rest = sys.argv[1:]
shape = (len(dates.split(",")), int(rows), int(cols))
stack = np.frombuffer(sys.stdin.buffer.read(), np.complex64).reshape(shape)
east = float(rest[0]) if rest else 500_000.0
x, y = east + 5 * (np.arange(shape[2]) + 0.5), 5_000_000 - 10 * (np.arange(shape[1]) + 0.5)


def write(file, date, samples):
    start = f"{date[:4]}-{date[4:6]}-{date[6:]} 16:16:51.013157"
    if kind == "opera":
        file.create_dataset("data/VV", data=samples, chunks=(3, shape[2]), compression="gzip")
        file["data/flattening_phase"] = np.angle(samples)
        file["data/x_coordinates"], file["data/y_coordinates"] = x, y
        file["data/projection"] = np.int32(32633)
        file["identification/zero_doppler_start_time"] = np.bytes_(start)
        file["metadata/processing_information/input_burst_metadata/wavelength"] = 0.05546576
    elif kind == "static":
        file["data/los_east"], file["data/los_north"] = samples.real, samples.imag
        file["data/layover_shadow_mask"] = np.where(samples == 0, 127, 0).astype(np.int8)
        file["data/x_coordinates"], file["data/y_coordinates"] = x, y
        file["data/projection"] = np.int32(32633)
    elif kind == "linked":
        file["data/VV"] = h5py.ExternalLink("../secret.h5", "/data/VV")
    elif kind == "external":
        file.create_dataset("data/VV", samples.shape, np.complex64, external="../secret.h5")
    elif kind == "nisar":
        for letter, hertz in [("A", 1.257e9), ("B", 1.2935e9)]:
            grid = file.create_group(f"science/LSAR/GSLC/grids/frequency{letter}")
            grid["HH"], grid["HV"] = samples if letter == "A" else 2 * samples, samples.conj()
            grid["xCoordinates"], grid["yCoordinates"], grid["centerFrequency"] = x, y, hertz
            grid["projection"] = np.uint32(32633)
            grid["projection"].attrs["epsg_code"] = 32633
    else:
        file.attrs["Mission ID"] = np.bytes_("CSK")
        file.attrs["Radar Wavelength"] = 0.031228381
        file.attrs["Scene Sensing Start UTC"] = np.bytes_(start + "000")
        file["S01/SBI"] = np.stack([samples.real, samples.imag], axis=-1).astype(np.int16)
        file["S01/QLK"] = np.zeros((4, 4), np.uint8)


if kind == "miaplpy":
    with h5py.File(path, "w") as file:
        file["slc"], file["date"] = stack, np.array(dates.split(","), "S8")
        file["bperp"] = 10 * np.arange(shape[0], dtype=np.float32)
        file.attrs["WAVELENGTH"] = "0.05546576"
else:
    for date, samples in zip(dates.split(","), stack, strict=True):
        with h5py.File(path.replace("{D}", date), "w") as file:
            write(file, date, samples)
