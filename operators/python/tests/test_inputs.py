"""Arrays and dates as people have them, and bad ones."""

import subprocess
import sys

import numpy as np
import pandas
import pytest
import xarray

import swathflow


def test_the_form_of_a_stack_does_not_show(slcs, dates, tmp_path):
    slcs = slcs[:, :40, :50].copy()
    expected = swathflow.link(slcs, dates).slcs
    np.save(tmp_path / "slcs.npy", slcs)
    record = np.zeros(slcs.shape, [("flag", "f4"), ("value", "c8")])
    record["value"] = slcs
    forms = [
        *(np.asfortranarray(slcs), slcs[:, ::-1, ::-1].copy()[:, ::-1, ::-1], list(slcs)),
        *(slcs.astype("c16"), slcs.astype(">c8"), record["value"], np.ma.masked_array(slcs)),
        np.load(tmp_path / "slcs.npy", mmap_mode="r"),
    ]
    for form in forms:
        assert np.array_equal(swathflow.link(form, dates, workers=3).slcs, expected)
    numbers = [int(str(date).replace("-", "")) for date in dates]
    for form in [numbers, dates.tolist(), pandas.to_datetime(dates), np.array(numbers, "S8")]:
        assert np.array_equal(swathflow.link(slcs, form).slcs, expected)
    coords = {"time": dates, "x": 5.0 * np.arange(50)}
    cube = xarray.DataArray(slcs, coords, ["time", "y", "x"]).transpose("y", "x", "time")
    linked = swathflow.link(cube.chunk()).to_xarray()
    assert np.array_equal(linked.slcs, expected) and linked.x[1] == 5


def test_every_mark_of_no_data_is_the_same(slcs, scene, dates):
    hidden = np.tri(150, 170, -100, dtype=bool)
    expected = swathflow.interfere(np.where(hidden, 0, slcs), nearest=1).coherence
    assert np.isnan(expected[:, hidden]).all()
    masked = np.ma.masked_array(slcs, np.broadcast_to(hidden, slcs.shape))
    for form, mask in [
        (masked, None),
        (list(masked), None),
        (np.where(hidden, np.nan, slcs), None),
        (slcs, ~hidden),
    ]:
        found = swathflow.interfere(form, nearest=1, mask=mask).coherence
        assert np.array_equal(found, expected, equal_nan=True)
    scene = scene[:, :150, :170]
    labels = swathflow.segment(scene, mask=~hidden)
    assert np.array_equal(labels == 0, hidden)
    assert np.array_equal(swathflow.segment(np.where(hidden, np.nan, scene)), labels)
    assert np.array_equal(swathflow.segment(np.where(hidden, 777.0, scene), nodata=777), labels)
    picture = np.ascontiguousarray(np.moveaxis(scene, 0, -1))
    assert np.array_equal(swathflow.segment(picture, channel_axis=-1, mask=1.0 - hidden), labels)


def test_xarrays_are_matched_by_their_names_and_coordinates(slcs, dates):
    coords = {"time": dates, "y": np.arange(60.0), "x": np.arange(60.0)}
    cube = xarray.DataArray(slcs[:, :60, :60], coords)
    pairs = swathflow.interfere(cube, looks=2).to_xarray()
    assert pairs.x[1] == 2.5
    phases = pairs.coherence.copy(data=swathflow.unwrap(pairs.interferograms)[0])
    expected = swathflow.invert(phases, coherence=pairs.coherence)
    shuffled = pairs.coherence[::-1, ::-1].transpose("x", "pair", "y")
    found = swathflow.invert(phases, coherence=shuffled)
    assert np.array_equal(found.velocity, expected.velocity, equal_nan=True)
    with pytest.raises(ValueError, match="coherence.*'x'"):
        swathflow.invert(phases, coherence=shuffled.assign_coords(x=shuffled.x + 1))
    decoded = found.to_xarray().astype(float)
    assert "step_20200401" in swathflow.fit(decoded, step=pandas.to_datetime(["2020-04-01"])).layers


def test_blank_and_tiny_arrays_have_results(dates):
    for size in [(1, 1), (1, 300), (3, 2)]:
        for value in [0, 1, np.nan, np.inf, 1e38]:
            slcs = np.full((14, *size), value, "c8")
            assert swathflow.link(slcs, dates).slcs.shape == slcs.shape
            assert swathflow.filter(slcs).coherence.shape[1:] == size
            assert swathflow.unwrap(slcs[0])[0].shape == size
            labels = swathflow.segment(slcs.real)
            assert swathflow.merge(labels, slcs.real, count=1).max() == (labels.max() > 0)
            assert len(swathflow.features(labels, slcs.real)["label"]) == labels.max()
            assert swathflow.fit(slcs.real, dates).velocity.shape == size


IMAGE, STACK = np.ones((20, 30)), np.ones((3, 20, 30), "c8")
DATES, PAIRS = [20200101, 20200113, 20200125], [(0, 1), (1, 2), (0, 2)]


@pytest.mark.parametrize(
    "call, error, name",
    [
        ("segment('scene.tif')", TypeError, "image"),
        ("segment(IMAGE[0])", ValueError, "image"),
        ("segment(IMAGE[:0])", ValueError, "image"),
        ("segment([[1], [2, 3]])", ValueError, "image"),
        ("segment(np.ones((40, 50, 3)))", ValueError, "channel_axis"),
        ("segment(IMAGE, channel_axis=5)", ValueError, "channel_axis"),
        ("segment(IMAGE, step=0)", ValueError, "step"),
        ("segment(IMAGE, step=2.5)", ValueError, "step"),
        ("segment(IMAGE, compactness=-1)", ValueError, "compactness"),
        ("segment(IMAGE, n_segments=9)", TypeError, "n_segments"),
        ("segment(IMAGE, lab='yes')", TypeError, "lab"),
        ("segment(IMAGE, lab=True)", ValueError, "lab"),
        ("segment(IMAGE, db=True, raw=True)", ValueError, "raw"),
        ("segment(IMAGE, mask=IMAGE.T)", ValueError, "mask"),
        ("segment(IMAGE, nodata='x')", TypeError, "nodata"),
        ("segment(IMAGE, workers=0)", ValueError, "workers"),
        ("merge(IMAGE / 2, IMAGE, count=1)", ValueError, "labels"),
        ("merge(-IMAGE.astype(int), IMAGE, count=1)", ValueError, "labels"),
        ("merge(IMAGE.astype(int), IMAGE)", ValueError, "count"),
        ("features(IMAGE.astype(int), IMAGE, index={'a': (1, 2)})", ValueError, "index"),
        ("features(IMAGE.astype(int), IMAGE, stats='mode')", ValueError, "stats"),
        ("pairs(DATES, max_baseline=9)", ValueError, "baselines"),
        ("pairs([1, 2])", ValueError, "dates"),
        ("link(STACK)", TypeError, "dates"),
        ("link(STACK.real, DATES)", TypeError, "slcs"),
        ("link(STACK, DATES[:2])", ValueError, "dates"),
        ("link(STACK, DATES[::-1])", ValueError, "dates"),
        ("link(STACK, DATES, window=(4, 4))", ValueError, "window"),
        ("link(STACK, DATES, window='200m')", ValueError, "window"),
        ("link(STACK, DATES, stride=31)", ValueError, "stride"),
        ("link(STACK, DATES, alpha=7)", ValueError, "alpha"),
        ("link(STACK, DATES, ministack=1)", ValueError, "ministack"),
        ("link(STACK, DATES, method='best')", ValueError, "method"),
        ("filter(STACK, pairs=[(0, 3)])", ValueError, "pairs"),
        ("interfere(STACK, max_days=12)", ValueError, "dates"),
        ("interfere(STACK, DATES, max_days=1)", ValueError, "pairs"),
        ("interfere(STACK, looks=0)", ValueError, "looks"),
        ("unwrap(9 * IMAGE)", ValueError, "interferogram"),
        ("unwrap(STACK[0], 9 * IMAGE)", ValueError, "coherence"),
        ("unwrap(STACK[0], IMAGE, 0)", ValueError, "nlooks"),
        ("invert(STACK.real, PAIRS)", ValueError, "dates"),
        ("invert(STACK.real, PAIRS[:2], dates=DATES)", ValueError, "pairs"),
        ("invert(STACK.real, PAIRS, 5.6, dates=DATES)", ValueError, "wavelength"),
        (
            "invert(STACK.real, PAIRS, dates=DATES, reference_pixel=(20, 0))",
            ValueError,
            "reference_pixel",
        ),
        ("fit(STACK.real, DATES, step=20300101)", ValueError, "step"),
        ("fit(STACK.real, DATES, reference_date=20200102)", ValueError, "reference_date"),
        ("displacement(STACK, DATES, 0.056, dem_error=True)", ValueError, "dem_error"),
        ("open('.')", ValueError, "folder"),
    ],
)
def test_bad_input_is_named(call, error, name):
    with pytest.raises(error, match=name):
        eval(f"swathflow.{call}")


def test_a_contiguous_array_is_not_copied():
    script = """
import resource, numpy as np, swathflow
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
slcs = np.ones((16, 6000, 512), "c8")
before = peak()
swathflow.interfere(slcs, looks=16, nearest=1, workers=2)
swathflow.segment(slcs.view("f4"), workers=2)
assert peak() - before < slcs.nbytes / 2, peak() - before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
