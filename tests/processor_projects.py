"""Writes one network of pairs as each processor would, into a folder for each: `processor_projects.py DIR NAME...`.

The ground has a sinking bowl, a building that the DEM lacks, and a lake. The radar flies north-north-west and looks
to the right, except for NISAR's. Prints the true velocity at the bowl, the building's height and the east part of the
look vector.
"""

import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import h5py
import numpy as np

ROWS, COLS = 40, 50
Y, X = np.mgrid[:ROWS, :COLS]
ONES = np.ones((ROWS, COLS), "f4")
WAVELENGTH, RANGE, INCIDENCE, HEADING = 0.05546576, 850e3, 39.0, -12.0
FREQUENCY = 299792458 / WAVELENGTH
VELOCITY = -0.1 * np.exp(-((Y - 20) ** 2 + (X - 30) ** 2) / 60)
HEIGHT = 30.0 * ((abs(Y - 6) < 3) & (abs(X - 40) < 3))
LAND = (Y < 34) | (X < 40)
# From the ground to the sensor, anticlockwise from the north.
AZIMUTH = 90 - HEADING
EAST, NORTH = np.sin(np.radians(INCIDENCE)) * np.array(
    [-np.sin(np.radians(AZIMUTH)), np.cos(np.radians(AZIMUTH))]
)
DATES = [date(2021, 1, 5) + timedelta(24 * at) for at in range(8)]
# Positive above the first date's line of sight.
BASELINES = dict(zip(DATES, [0, 80, -60, 130, -110, 40, 90, -20], strict=True))
PAIRS = [(first, second) for at, first in enumerate(DATES) for second in DATES[at + 1 : at + 3]]
DEGREES, UTM = (-117.0, 35.0, 0.001, 4326), (500000.0, 4000000.0, 80.0, 32611)
EARTH, ORBIT = 6371000.0, 7064000.0


def baseline(first, second):
    return float(BASELINES[second] - BASELINES[first])


def phase(first, second):
    """Of `first x conj(second)`, with an offset and noise that both orders of the dates share."""
    random = np.random.default_rng(first.toordinal() * second.toordinal())
    toward = VELOCITY * (second - first).days / 365.25
    toward = toward + baseline(first, second) * HEIGHT / RANGE / np.sin(np.radians(INCIDENCE))
    noise = random.uniform(10, 20) + random.normal(0, 0.01, ONES.shape)
    return (-4 * np.pi / WAVELENGTH * toward + noise * np.sign((second - first).days)).astype("f4")


def named(first, second, between="_"):
    return f"{first:%Y%m%d}{between}{second:%Y%m%d}"


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content.tobytes())
    return path


def lines(separator, **entries):
    return "".join(f"{key}{separator}{value}\n" for key, value in entries.items())


def raw_vrt(path, *bands, grid=None, shift=0, nodata=None):
    """Writes `bands`, interleaved by line, and returns their VRT."""
    put(path, np.stack(bands, 1))
    size, kind = bands[0].itemsize, {"f": "Float32", "u": "Byte", "i": "Int16"}[bands[0].dtype.kind]
    text = f'<VRTDataset rasterXSize="{COLS}" rasterYSize="{ROWS}">'
    if grid:
        left, top, step, epsg = grid
        transform = f"{left + shift * step}, {step}, 0, {top}, 0, {-step}"
        text += f"<SRS>EPSG:{epsg}</SRS><GeoTransform>{transform}</GeoTransform>"
    fill = "" if nodata is None else f"<NoDataValue>{nodata}</NoDataValue>"
    for at in range(len(bands)):
        text += (
            f'<VRTRasterBand dataType="{kind}" band="{at + 1}" subClass="VRTRawRasterBand">'
            f'{fill}<SourceFilename relativeToVRT="1">{path.name}</SourceFilename>'
            f"<ImageOffset>{at * COLS * size}</ImageOffset><PixelOffset>{size}</PixelOffset>"
            f"<LineOffset>{len(bands) * COLS * size}</LineOffset></VRTRasterBand>"
        )
    return put(path.with_name(f"{path.name}.vrt"), text + "</VRTDataset>")


def translated(path, values, grid, driver="GTiff", shift=0):
    source = raw_vrt(path.with_name("source"), values, grid=grid, shift=shift)
    command = ["gdal_translate", "-q", "--config", "GDAL_PAM_ENABLED", "NO", "-of", driver]
    command += ["-a_nodata", "nan"] if driver == "netCDF" else []
    subprocess.run([*command, source, path], check=True)
    source.unlink()
    source.with_suffix("").unlink()


def centres(grid, cols=COLS, rows=ROWS, every=1):
    left, top, step, _ = grid
    return [
        left + step * (every * np.arange(cols) + 0.5),
        top - step * (every * np.arange(rows) + 0.5),
    ]


def hyp3(folder, is_burst=False):
    """Only the fifth product has geometry. Of bursts, one lies a pixel east of the rest."""
    for at, (first, second) in enumerate(PAIRS):
        name = (
            f"S1_136231_IW2_{named(first, second)}_VV_INT80_1CC{at:X}"
            if is_burst
            else f"S1AA_{first:%Y%m%d}T135154_{second:%Y%m%d}T135155_VVP024_INT80_G_ueF_1CC{at:X}"
        )
        layers = {"unw_phase": phase(first, second), "corr": 0.8 * ONES}
        layers["wrapped_phase"] = np.angle(np.exp(1j * layers["unw_phase"])).astype("f4")
        if at == 4:
            layers |= {
                "dem": 50 * ONES,
                "water_mask": LAND.astype("u1"),
                "lv_theta": np.radians((90 - INCIDENCE) * ONES),
                "lv_phi": np.radians((AZIMUTH + 90 - 360) * ONES),
            }
        shift = int(at == 3 and is_burst)
        for layer, values in layers.items():
            path = folder / name / f"{name}_{layer}.tif"
            translated(path, np.roll(values, -shift, 1), UTM, shift=shift)
        facts = {
            "Reference Granule": "S1A_IW_SLC__1SDV_20210105T135154_20210105T135221_036000_043000_AAAA",
            "Reference Orbit Number": 36000,
            "Baseline": baseline(first, second) * (-1 if is_burst else 1),
            "UTC time": 49914,
            "Heading": HEADING,
            "Spacecraft height": ORBIT - EARTH,
            "Earth radius at nadir": EARTH,
            "Slant range near": 800000,
            "Range looks": 20,
            "Azimuth looks": 4,
            "Unwrapping type": "snaphu_mcf" if is_burst else "mcf",
        }
        put(folder / name / f"{name}.txt", lines(": ", **facts))


def hyp3_bursts(folder):
    hyp3(folder, is_burst=True)


def licsar_baselines():
    return "".join(f"{named(DATES[0], day, ' ')} {BASELINES[day]} 0\n" for day in DATES[1:])


def licsar(folder):
    for first, second in PAIRS:
        stem = folder / "interferograms" / named(first, second) / named(first, second)
        translated(Path(f"{stem}.geo.unw.tif"), phase(first, second) * LAND, DEGREES)
        translated(Path(f"{stem}.geo.cc.tif"), (200 * ONES).astype("u1"), DEGREES)
    for layer, value in {"E": EAST, "N": NORTH, "hgt": 50}.items():
        path = folder / f"metadata/064A_05410_131313.geo.{layer}.tif"
        translated(path, (value * ONES).astype("f4"), DEGREES)
    put(folder / "metadata/baselines", licsar_baselines())


def licsbas(folder):
    folder /= "GEOCml1"
    for first, second in PAIRS:
        stem = folder / named(first, second) / named(first, second)
        put(stem.with_suffix(".unw"), np.where(LAND, phase(first, second), np.float32("nan")))
        put(stem.with_suffix(".cc"), (200 * ONES).astype("u1"))
    for layer, value in {"E.geo": EAST, "N.geo": NORTH, "hgt": 50}.items():
        put(folder / layer, (value * ONES).astype("f4"))
    put(folder / "baselines", licsar_baselines())
    size = {"range_samples": COLS, "azimuth_lines": ROWS}
    put(folder / "slc.mli.par", lines(": ", **size, radar_frequency=f"{FREQUENCY} Hz"))
    lon, lat = centres(DEGREES)
    grid = {"corner_lat": lat[0], "corner_lon": lon[0], "post_lat": -0.001, "post_lon": 0.001}
    put(folder / "EQA.dem_par", lines(": ", DEM_projection="EQA", width=COLS, nlines=ROWS, **grid))


def aria_tools(folder):
    stacks = {"unwrappedPhase": "unwrap", "coherence": "coh", "connectedComponents": "connComp"}
    texts = dict.fromkeys(stacks, "")
    for at, (first, second) in enumerate(PAIRS, 1):
        pair = named(second, first)
        layers = [-phase(first, second), 0.8 * ONES, ONES.astype("i2")]
        facts = {
            "Dates": pair,
            "Wavelength (m)": WAVELENGTH,
            "UTCTime (HH:MM:SS.ss)": "13:51:54.0",
            "startRange": 800000,
            "slantRangeSpacing": 2.33,
            "orbitDirection": "ASCENDING",
            "perpendicularBaseline": -baseline(second, first),
        }
        items = "".join(f'<MDI key="{key}">{value}</MDI>' for key, value in facts.items())
        for layer, values in zip(stacks, layers, strict=True):
            raw_vrt(folder / layer / pair, values, grid=DEGREES, nodata=-(values.itemsize == 2))
            source = f'<SourceFilename relativeToVRT="1">../{layer}/{pair}.vrt</SourceFilename>'
            texts[layer] += (
                f'<VRTRasterBand dataType="Float32" band="{at}"><SimpleSource>{source}'
                f'</SimpleSource><Metadata domain="{layer}">{items}</Metadata></VRTRasterBand>'
            )
    head = raw_vrt(folder / "DEM/glo_90.dem", 50 * ONES, grid=DEGREES).read_text()
    for layer, stack in stacks.items():
        whole = head.split("<VRTRasterBand")[0] + texts[layer] + "</VRTDataset>"
        put(folder / f"stack/{stack}Stack.vrt", whole)
    raw_vrt(folder / "incidenceAngle" / pair, INCIDENCE * ONES, grid=DEGREES)
    raw_vrt(folder / "azimuthAngle" / pair, (AZIMUTH + 90 - 360) * ONES, grid=DEGREES)
    raw_vrt(folder / "mask/watermask.msk", LAND.astype("u1"), grid=DEGREES)


def cube(value):
    return np.full((4, 6, 7), value, "f4")


def aria_gunw(folder):
    folder.mkdir(parents=True)
    for first, second in PAIRS:
        name = f"S1-GUNW-A-R-064-tops-{named(second, first)}-135154-00117W_00035N-PP-6267-v3_0_1.nc"
        arrays = {
            "data": {
                "unwrappedPhase": -phase(first, second) * LAND,
                "coherence": 0.8 * ONES,
                "connectedComponents": np.where(LAND, 1, -1).astype("i2"),
            },
            "imagingGeometry": {
                "incidenceAngle": cube(INCIDENCE),
                "azimuthAngle": cube(AZIMUTH + 90 - 360),
                "perpendicularBaseline": cube(-baseline(second, first)),
            },
        }
        axes = {
            "data": dict(zip(["longitude", "latitude"], centres(DEGREES), strict=True)),
            "imagingGeometry": dict(
                zip(
                    ["longitudeMeta", "latitudeMeta", "heightsMeta"],
                    [*centres(DEGREES, 7, 6, 10), [-1500.0, 0, 3000, 9000]],
                    strict=True,
                )
            ),
        }
        with h5py.File(folder / name, "w") as out:
            out["science/radarMetaData/wavelength"] = WAVELENGTH
            for group_name, layers in arrays.items():
                group = out.create_group(f"science/grids/{group_name}")
                for axis, values in axes[group_name].items():
                    group.create_dataset(axis, data=values).make_scale(axis)
                for layer, values in layers.items():
                    array = group.create_dataset(layer, data=values)
                    for dimension, axis in zip(array.dims, reversed(axes[group_name]), strict=True):
                        dimension.attach_scale(group[axis])


def nisar_gunw(folder):
    """It flies the other way and looks to the left, so its look vector is that of the others."""
    folder.mkdir(parents=True)
    for first, second in PAIRS:
        times = "_".join(f"{day:%Y%m%d}T1550{end}" for day in (first, second) for end in (40, 57))
        name = f"NISAR_L2_PR_GUNW_001_005_D_219_002_4020_SH_{times}_X05006_N_P_J_001.h5"
        with h5py.File(folder / name, "w") as out:
            facts = out.create_group("science/LSAR/identification")
            for key, value in {
                "lookDirection": "Left",
                "missionId": "NISAR",
                "orbitPassDirection": "Descending",
                "referenceZeroDopplerStartTime": f"{first}T15:50:40.000000000",
                "referenceZeroDopplerEndTime": f"{first}T15:50:57.000000000",
                "secondaryZeroDopplerStartTime": f"{second}T15:50:40.000000000",
            }.items():
                facts[key] = np.bytes_(value)
            product = out.create_group("science/LSAR/GUNW")
            product["grids/frequencyA/centerFrequency"] = FREQUENCY
            pair = product.create_group("grids/frequencyA/unwrappedInterferogram")
            pair["mask"] = np.where(LAND, 11, 111).astype("u1")
            pair["HH/unwrappedPhase"] = phase(first, second)
            pair["HH/ionospherePhaseScreen"] = 0 * ONES
            pair["HH/coherenceMagnitude"] = 0.8 * ONES
            pair["HH/connectedComponents"] = ONES.astype("u2")
            pair["HH/xCoordinates"], pair["HH/yCoordinates"] = centres(UTM)
            pair["HH/xCoordinateSpacing"], pair["HH/yCoordinateSpacing"] = 80.0, -80.0
            looks = "metadata/processingInformation/parameters/unwrappedInterferogram/frequencyA"
            product[f"{looks}/numberOfRangeLooks"] = product[f"{looks}/numberOfAzimuthLooks"] = 13
            grid = product.create_group("metadata/radarGrid")
            grid["xCoordinates"], grid["yCoordinates"] = centres(UTM, 7, 6, 10)
            grid["heightAboveEllipsoid"] = [-500.0, 0, 500, 1000]
            pair["HH/projection"] = grid["projection"] = np.uint32(UTM[3])
            for key, value in {
                "losUnitVectorX": EAST,
                "losUnitVectorY": NORTH,
                "incidenceAngle": INCIDENCE,
                "referenceSlantRange": RANGE,
                "perpendicularBaseline": baseline(first, second),
            }.items():
                grid[key] = cube(value)


def gmtsar(folder):
    clock = {day: f"{day.year}{day.timetuple().tm_yday - 1:03}" for day in DATES}
    for first, second in PAIRS:
        pair = folder / f"intf_all/{clock[first]}_{clock[second]}"
        unwrapped = np.where(LAND, phase(first, second), np.float32("nan"))
        translated(pair / "unwrap_ll.grd", unwrapped, DEGREES, "netCDF")
        translated(pair / "corr_ll.grd", 0.8 * ONES, DEGREES, "netCDF")
    translated(folder / "topo/dem.grd", 50 * ONES, DEGREES, "netCDF")
    facts = {
        "SC_identity": 10,
        "lookdir": "R",
        "orbdir": "A",
        "radar_wavelength": WAVELENGTH,
        "near_range": 800000,
        "rng_samp_rate": 64345238,
        "PRF": 486,
        "SC_vel": 7100,
        "earth_radius": EARTH,
        "SC_height": ORBIT - EARTH,
        "SC_clock_start": f"{clock[DATES[0]]}.5777",
        "SC_clock_stop": f"{clock[DATES[0]]}.5780",
    }
    put(folder / f"raw/S1_{DATES[0]:%Y%m%d}_ALL_F1.PRM", lines("\t= ", **facts))
    table = (f"S1_{day:%Y%m%d}_ALL_F1 {clock[day]}.5777 0 7.5 {BASELINES[day]}\n" for day in DATES)
    put(folder / "raw/baseline_table.dat", "".join(table))


def gamma(folder, has_tables=True):
    look = np.arcsin(np.sin(np.radians(INCIDENCE)) * EARTH / ORBIT)
    for first, second in PAIRS:
        pair = folder / "interferograms" / named(first, second)
        stem = f"{named(first, second)}_4rlks"
        put(pair / f"diff_{stem}.unw", (phase(first, second) * LAND).astype(">f4"))
        put(pair / f"filt_{stem}.cor", (0.8 * ONES).astype(">f4"))
        size = {"interferogram_width": COLS, "interferogram_azimuth_lines": ROWS}
        put(pair / f"{stem}.off", "Gamma\n\ntitle: pair\n" + lines(": ", **size))
        for day in (first, second):
            facts = {
                "sensor": "S1A IW IW1 VV",
                "date": f"{day:%Y %m %d}",
                "range_samples": COLS,
                "azimuth_lines": ROWS,
                "image_format": "FLOAT",
                "heading": HEADING,
                "azimuth_angle": 90,
                "incidence_angle": INCIDENCE,
                "radar_frequency": FREQUENCY,
                "near_range_slc": 800000,
                "range_pixel_spacing": 9.3,
                "sar_to_earth_center": ORBIT,
                "earth_radius_below_sensor": EARTH,
            }
            par = "Gamma\n\ntitle: image\n" + lines(": ", **facts)
            put(pair / f"{day:%Y%m%d}_4rlks.amp.par", par)
            put(pair / f"{day:%Y%m%d}_4rlks.amp.corner", "35 -117\n" * 4)
        above, along = baseline(first, second), 25
        right = above * np.cos(look) + along * np.sin(look)
        down = along * np.cos(look) - above * np.sin(look)
        vectors = {
            "initial_baseline(TCN)": f"0 {right} {down} m m m",
            "precision_baseline(TCN)": "0 0 0 m m m",
        }
        put(pair / f"{stem}.baseline", lines(": ", **vectors))
        if has_tables:
            head = "line range B_t B_c B_n look angle bpara       bperp       blen\n---\n"
            put(pair / f"{stem}.base_perp", head + f"0 0 0 1 1 34 {along} {above} 1\n" * 2)


def gamma_vectors(folder):
    gamma(folder, has_tables=False)


def roi_pac(folder):
    for first, second in PAIRS:
        pair = f"{first:%y%m%d}-{second:%y%m%d}"
        facts = {
            "WIDTH": COLS,
            "FILE_LENGTH": ROWS,
            "WAVELENGTH": WAVELENGTH,
            "DATE12": pair,
            "P_BASELINE_TOP_HDR": baseline(first, second),
            "P_BASELINE_BOTTOM_HDR": baseline(first, second),
        }
        for kind, values in {"unw": phase(first, second) * LAND, "cor": 0.8 * ONES}.items():
            put(folder / f"filt_{pair}.{kind}", np.stack([ONES, values], 1))
            put(folder / f"filt_{pair}.{kind}.rsc", lines(" ", **facts))


def isce_geometry(folder, water):
    for name, bands in {
        "lon": [(-117 + X * 5e-4).astype("f4")],
        "lat": [(35 + Y * 4e-4).astype("f4")],
        "hgt": [50 * ONES],
        "los": [INCIDENCE * ONES, (AZIMUTH - 360) * ONES],
        "waterMask": [water.astype("u1")],
    }.items():
        raw_vrt(folder / f"{name}.rdr", *bands)


def tops_stack(folder):
    for first, second in PAIRS:
        pair = folder / "merged/interferograms" / named(first, second)
        raw_vrt(pair / "filt_fine.unw", ONES, phase(first, second))
        raw_vrt(pair / "filt_fine.cor", 0.8 * ONES)
    for day in DATES[1:]:
        pair = named(DATES[0], day)
        text = f"swath: IW1\nBperp (average): {-BASELINES[day]}\nBpar (average): 5\n"
        put(folder / f"baselines/{pair}/{pair}.txt", text)
    value = f'<property name="radarwavelength"><value>{WAVELENGTH}</value></property>'
    put(folder / "reference/IW1.xml", f"<product>{value}</product>")
    isce_geometry(folder / "merged/geom_reference", LAND)


def stripmap_stack(folder):
    """Its mask is a water body, which is 255 on water."""
    for first, second in PAIRS:
        pair = named(first, second)
        raw_vrt(folder / f"Igrams/{pair}/filt_{pair}_snaphu.unw", ONES, phase(first, second))
        raw_vrt(folder / f"Igrams/{pair}/filt_{pair}.cor", 0.8 * ONES)
    for day in DATES[1:]:
        ends = {"PERP_BASELINE_BOTTOM": BASELINES[day] - 1, "PERP_BASELINE_TOP": BASELINES[day] + 1}
        put(folder / f"baselines/{named(DATES[0], day)}.txt", lines(" ", **ends))
    put(folder / "referenceShelve/data.rsc", lines(" ", WAVELENGTH=WAVELENGTH))
    isce_geometry(folder / "geom_reference", 255 * ~LAND)


def snap(folder):
    def elements(**entries):
        return "".join(f'<MDATTR name="{key}">{value}</MDATTR>' for key, value in entries.items())

    left, top, step, _ = DEGREES
    header = "ENVI\n" + lines(
        " = ",
        samples=COLS,
        lines=ROWS,
        bands=1,
        interleave="bsq",
        **{"header offset": 0, "data type": 4, "byte order": 1},
        **{"map info": f"{{Geographic Lat/Lon,1,1,{left},{top},{step},{step},WGS-84}}"},
    )
    for first, second in PAIRS:
        each = "".join(
            f'<MDElem name="Secondary_{day:%d%b%Y}">'
            f"{elements(**{'Perp Baseline': baseline(first, day)})}</MDElem>"
            for day in (first, second)
        )
        facts = elements(
            MISSION="SENTINEL-1A",
            antenna_pointing="right",
            radar_frequency=FREQUENCY / 1e6,
            first_line_time=f"{first:%d-%b-%Y} 13:51:54.0",
            last_line_time=f"{first:%d-%b-%Y} 13:52:21.0",
            incidence_near=INCIDENCE,
        )
        position = elements(x_pos=ORBIT, y_pos=0, z_pos=0)
        dim = (
            '<Dimap_Document><Dataset_Sources><MDElem name="metadata">'
            f'<MDElem name="Abstracted_Metadata">{facts}<MDElem name="Orbit_State_Vectors">'
            f'<MDElem name="orbit_vector1">{position}</MDElem></MDElem><MDElem name="Baselines">'
            f'<MDElem name="Ref_{first:%d%b%Y}">{each}</MDElem></MDElem></MDElem></MDElem>'
            "</Dataset_Sources><Image_Interpretation><Spectral_Band_Info>"
            f"<DATA_TYPE>float32</DATA_TYPE><BAND_RASTER_WIDTH>{COLS}</BAND_RASTER_WIDTH>"
            f"<BAND_RASTER_HEIGHT>{ROWS}</BAND_RASTER_HEIGHT></Spectral_Band_Info>"
            "</Image_Interpretation><Geoposition><IMAGE_TO_MODEL_TRANSFORM>"
            f"{step},0,0,{-step},{left},{top}</IMAGE_TO_MODEL_TRANSFORM></Geoposition></Dimap_Document>"
        )
        for kind, band, values in [
            ("unw", "Unw_Phase_ifg", phase(first, second) * LAND),
            ("coh", "coh", 0.8 * ONES),
        ]:
            stem = (
                folder
                / "interferograms"
                / named(first, second)
                / f"{named(first, second)}_{kind}_tc"
            )
            put(stem.with_suffix(".dim"), dim)
            image = stem.with_suffix(".data") / f"{band}_VV_{first:%d%b%Y}_{second:%d%b%Y}.img"
            put(put(image, values.astype(">f4")).with_suffix(".hdr"), header)


def mintpy(folder):
    """Written by MintPy itself, from topsStack's pairs. Its cycles were corrected, and a pair dropped."""
    from mintpy.utils import writefile

    left, top, step, _ = DEGREES
    facts = {"PROCESSOR": "isce", "PLATFORM": "Sen", "WAVELENGTH": WAVELENGTH, "ANTENNA_SIDE": -1}
    facts |= {"X_FIRST": left, "Y_FIRST": top, "X_STEP": step, "Y_STEP": -step}
    facts |= {"LENGTH": ROWS, "WIDTH": COLS, "X_UNIT": "degrees"}
    phases = np.stack([phase(*pair) for pair in PAIRS])
    phases[2] = X
    stack = {
        "unwrapPhase": phases + 2 * np.pi * (X > 20).astype("f4"),
        "unwrapPhase_phaseClosure": phases,
        "coherence": np.stack([0.8 * ONES] * len(PAIRS)),
        "connectComponent": np.ones(phases.shape, "i2"),
        "date": np.array([named(*pair).split("_") for pair in PAIRS], "S8"),
        "bperp": np.array([-baseline(*pair) for pair in PAIRS], "f4"),
        "dropIfgram": np.arange(len(PAIRS)) != 2,
    }
    geometry = {
        "height": 50 * ONES,
        "incidenceAngle": INCIDENCE * ONES,
        "azimuthAngle": AZIMUTH * ONES,
        "waterMask": LAND,
    }
    (folder / "inputs").mkdir(parents=True)
    for name, kind, arrays in [
        ("ifgramStack", "ifgramStack", stack),
        ("geometryGeo", "geometry", geometry),
    ]:
        path = str(folder / f"inputs/{name}.h5")
        writefile.write(
            arrays, path, facts | {"FILE_TYPE": kind}, compression="lzf", print_msg=False
        )


if __name__ == "__main__":
    for processor in sys.argv[2:]:
        globals()[processor](Path(sys.argv[1]) / processor)
    print(VELOCITY[20, 30], HEIGHT[6, 40], EAST)
