"""Every function gives the program's bits."""

import numpy as np
import pandas
import pytest
import rasterio
import rioxarray

import swathflow

WAVELENGTH = 0.05546576


def same_layers(program, folder, result):
    for name, values in result.layers.items():
        pattern = "timeseries/*" if name == "timeseries" else name
        assert program.has(f"{folder}/{pattern}.tif", values), name


@pytest.mark.parametrize(
    "line, keywords",
    [
        ("", {}),
        ("--step 9 --min-size 50 --standardize", {"step": 9, "min_size": 50, "standardize": True}),
        ("--db --smooth 1.5", {"db": True, "smooth": 1.5}),
        ("--strategy recompute", {"strategy": "recompute"}),
    ],
)
def test_segment(program, scene, line, keywords):
    program.run(f"segment scene.tif -o labels.tif {line}")
    assert program.has("labels.tif", swathflow.segment(scene, **keywords))


def test_segment_with_fills_gaps_and_speckle(program, scene, slcs):
    collared, gapped = scene.astype("uint16"), scene.astype("float32")
    collared[:, np.tri(300, 410, -200, dtype=bool)] = 0
    gapped[0, :90], gapped[2, :, 300:] = -9999, np.nan
    for image in [collared, gapped, slcs[:1], np.abs(slcs[:1]) ** 2, scene[:1].astype("int32")]:
        program.write("image.tif", image)
        program.run("segment image.tif -o labels.tif --overwrite")
        assert program.has("labels.tif", swathflow.segment(image))
    assert (
        swathflow.segment(collared)[-1, 0] == 0 < swathflow.segment(collared, nodata="none").min()
    )


def test_segment_on_a_map(program, real_data):
    name = "data/optical/landsat8_parana_u16/LC08_224078_20200518_B432.tif"
    program.run(f"segment {name} -o labels.tif")
    assert program.has(
        "labels.tif", swathflow.segment(rioxarray.open_rasterio(program.folder / name))
    )
    table = swathflow.features(
        program.read("labels.tif"), rioxarray.open_rasterio(program.folder / name)
    )
    assert np.array_equal(table["area"], 900 * table["pixels"])
    with rasterio.open(program.folder / name) as raster:
        assert program.has("labels.tif", swathflow.segment(raster.read(masked=True), raw=True))


def test_merge_and_features(program, scene):
    program.run("segment scene.tif -o labels.tif --step 10")
    labels = program.read("labels.tif")[0]
    program.run("merge labels.tif scene.tif -o objects.tif --count 200,30 --shape 0.5")
    assert program.has("objects.tif", swathflow.merge(labels, scene, count=[200, 30], shape=0.5))
    program.write("classes.tif", labels % 7 + 1)
    more = "--stats median,texture,count --index nd=4,1 --classes classes.tif"
    program.run(f"features labels.tif scene.tif -o table.csv {more}")
    theirs = pandas.read_csv(program.folder / "table.csv", float_precision="round_trip")
    stats, index = ["median", "texture", "count"], {"nd": (4, 1)}
    ours = swathflow.features(labels, scene, stats=stats, index=index, classes=labels % 7 + 1)
    pandas.testing.assert_frame_equal(
        pandas.DataFrame(ours), theirs, check_dtype=False, check_exact=True
    )
    assert np.array_equal(swathflow.features(labels)["perimeter"], theirs["perimeter"])


def test_pairs(program, slcs, dates):
    names = np.char.replace(dates.astype(str), "-", "")
    for line, keywords in [("", {}), ("--max-days 50", {"max_days": 50}), ("--all", {"all": True})]:
        ours = ["_".join(pair) for pair in names[swathflow.pairs(dates, **keywords)]]
        assert ours == program.run(f"pairs stack {line}").split()


def test_shp_and_filter(program, slcs, dates):
    program.run("shp stack -o shp --window 9x11 --test glrt")
    assert program.has("shp/shp_count.tif", swathflow.shp(slcs, (9, 11), test="glrt"))
    program.run("filter stack -o out --nearest 1 --amplitude")
    ours = swathflow.filter(slcs, dates, nearest=1, amplitude=True)
    assert program.has("out/*.int.tif", ours.interferograms)
    assert program.has("out/*.cor.tif", ours.coherence)
    assert program.has("out/*.amp.tif", ours.amplitude)


@pytest.mark.parametrize(
    "line, keywords",
    [("", {}), ("--stride 3x4 --ministack 8", {"stride": (3, 4), "ministack": 8})],
)
def test_link(program, slcs, dates, line, keywords):
    program.run(f"link stack -o out {line}")
    for name, values in swathflow.link(slcs, dates, **keywords).layers.items():
        pattern = {"slcs": "*.slc", "looks": "**/*looks"}.get(name, name)
        assert program.has(f"out/{pattern}.tif", values), name


@pytest.mark.parametrize("line", ["", "--remove-ramp"])
def test_interfere(program, slcs, dates, line):
    program.run(f"interfere stack -o out --looks 4x3 --nearest 1 {line}")
    ours = swathflow.interfere(slcs, looks=(4, 3), nearest=1, remove_ramp=bool(line))
    assert program.has("out/*.int.tif", ours.interferograms)
    assert program.has("out/*.cor.tif", ours.coherence)


def test_unwrap_invert_and_fit(program, slcs, dates):
    program.run("filter stack -o pairs")
    program.run("unwrap pairs -o pairs/unwrapped --nlooks 20")
    wrapped, coherence = program.read("pairs/*.int.tif"), program.read("pairs/*.cor.tif")
    unwrapped, components = swathflow.unwrap(wrapped, coherence, 20)
    assert program.has("pairs/unwrapped/*.unw.tif", unwrapped)
    assert program.has("pairs/unwrapped/*.conncomp.tif", components)
    program.write("phase.tif", np.angle(wrapped[5]))
    program.run("unwrap phase.tif -o grown --method grow")
    assert program.has("grown/*.unw.tif", swathflow.unwrap(np.angle(wrapped[5]), method="grow")[0])

    baselines = np.random.default_rng(0).integers(-150, 150, 14)
    listing = [f"{date} {metres}\n" for date, metres in zip(dates, baselines, strict=True)]
    (program.folder / "baselines.txt").write_text("".join(listing))
    line = "--dem-error --baselines baselines.txt --slant-range 850000 --incidence 39 --deramp"
    program.run(f"invert pairs/unwrapped --coherence pairs -o line {line}")
    orbit = {"baselines": baselines, "slant_range": 850e3, "incidence": 39}
    motion = swathflow.invert(
        unwrapped[::-1],
        dates[swathflow.pairs(dates)][::-1],
        WAVELENGTH,
        coherence=coherence[::-1],
        components=components[::-1],
        dem_error=True,
        deramp=True,
        **orbit,
    )
    same_layers(program, "line", motion)

    line = (
        "--step 20200401 --log 20200301,30 --reference-pixel 70,20 --detect-steps --from 20200110"
    )
    program.run(f"fit line -o terms {line}")
    keywords = {"step": "2020-04-01", "log": (dates[5], 30), "from_": "20200110"}
    for series in [motion, swathflow.open(program.folder / "line")]:
        terms = swathflow.fit(series, reference_pixel=(70, 20), detect_steps=True, **keywords)
        same_layers(program, "terms", terms)
        assert terms.to_xarray().step_20200401.units == "m"


def test_invert_takes_the_zeros_of_real_pairs_for_no_data(program, real_data):
    folder = "data/radar/mexico_city_s1/geotiffs"
    paths = sorted(program.folder.glob(f"{folder}/*unw*.tif"))
    names = [path.name.split("_")[1] for path in paths]
    unwrapped = program.read(f"{folder}/*unw*.tif")
    for name, phase in zip(names, unwrapped, strict=True):
        program.write(f"pairs/{name.replace('-', '_')}.unw.tif", phase)
    program.run("invert pairs -o line --wavelength 0.0555")
    motion = swathflow.invert(unwrapped, names, 0.0555)
    same_layers(program, "line", motion)
    assert np.isnan(motion.velocity[(unwrapped == 0).all(axis=0)]).all() and (unwrapped == 0).any()


@pytest.mark.parametrize(
    "line, keywords",
    [
        ("", {}),
        (
            "--stride 2x2 --method evd,l2 --nearest 2 --annual",
            {"stride": 2, "method": ["evd", "l2"], "nearest": 2, "annual": True},
        ),
    ],
)
def test_displacement(program, slcs, dates, line, keywords):
    program.run(f"displacement stack -o out {line}")
    motion = swathflow.displacement(slcs, dates, WAVELENGTH, **keywords)
    same_layers(program, "out", motion)
    opened, ours = swathflow.open(program.folder / "out"), motion.to_xarray()
    assert opened.timeseries.chunks and opened.velocity.units == ours.velocity.units == "m/yr"
    assert np.array_equal(opened.timeseries, ours.timeseries, equal_nan=True)
    assert (opened.time == ours.time).all()
