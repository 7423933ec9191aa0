"""The package among other libraries, threads and processes."""

import multiprocessing
import os
import pickle
import signal
import threading
from pathlib import Path

import dask.array
import nbclient
import nbformat
import numpy as np
import pytest
from skimage import measure, segmentation

import swathflow


def test_scikit_image_takes_the_labels(scene):
    picture = np.moveaxis(scene[:3], 0, -1)
    labels = swathflow.segment(picture, channel_axis=-1)
    assert segmentation.mark_boundaries(picture, labels).shape == picture.shape
    theirs = measure.regionprops_table(labels, picture, ["area", "intensity_mean"])
    ours = swathflow.features(labels, picture, channel_axis=-1)
    assert np.array_equal(theirs["area"], ours["pixels"])
    assert np.allclose(theirs["intensity_mean-2"], ours["mean_3"])


def test_unwrap_takes_the_arguments_of_snaphu():
    phase = 1e-3 * np.add.outer(np.arange(90) ** 2, np.arange(120) ** 2)
    target, mask = np.zeros(phase.shape, "f4"), np.arange(120) < 100 + 0 * phase
    more = {"cost": "smooth", "init": "mcf", "ntiles": (2, 2), "mask": mask, "unw": target}
    unwrapped, components = swathflow.unwrap(
        igram=np.exp(1j * phase), corr=mask * 0.9, nlooks=5.0, **more
    )
    assert unwrapped is target and np.array_equal(components, mask)
    assert np.ptp((unwrapped - phase)[mask]) < 1e-3


def test_it_works_in_dask_and_after_a_fork(slcs, dates):
    expected = swathflow.shp(slcs)
    blocks = dask.array.from_array(slcs, (14, 50, 85))
    counts = blocks.map_overlap(swathflow.shp, (0, 7, 10), "none", drop_axis=0, dtype="u2")
    assert np.array_equal(counts.compute(), expected)
    blocks = dask.array.from_array(slcs[:, :144, :144], (14, 72, 72))
    linked = blocks.map_overlap(
        lambda it: swathflow.link(it, dates).slcs, (0, 24, 24), "none", meta=slcs[:0, :0, :0]
    )
    assert np.array_equal(linked.compute(), swathflow.link(slcs[:, :144, :144], dates).slcs)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        linked = pool.starmap_async(swathflow.link, [(slcs[:, :30], dates)] * 2).get(120)
    assert np.array_equal(linked[1].slcs, swathflow.link(slcs[:, :30], dates).slcs)
    assert pickle.loads(pickle.dumps(linked[0])).dates[1] == dates[1]


def test_another_thread_runs_meanwhile_and_can_interrupt(slcs, dates):
    shares, has_begun = [], threading.Event()

    def note(stage, share):
        shares.append(share)
        has_begun.set()

    # A job that a shell starts in the background inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(
        target=lambda: has_begun.wait(60) and os.kill(os.getpid(), signal.SIGINT)
    ).start()
    with pytest.raises(KeyboardInterrupt):
        swathflow.link(np.tile(slcs, (1, 8, 8)), dates, workers=1, progress=note)
    assert max(shares) < 0.5


def test_progress_is_shown_and_its_exceptions_are_raised(scene, capsys):
    swathflow.segment(scene, progress=True)
    assert "segmenting 100%" in capsys.readouterr().err
    with pytest.raises(ZeroDivisionError):
        swathflow.segment(scene, progress=lambda stage, share: 1 / 0)


def test_the_help_has_the_programs_defaults():
    assert "window : ROWSxCOLS, default 15x21" in swathflow.link.__doc__


def test_the_notebook_runs(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[3] / "examples/swathflow.ipynb", 4)
    nbclient.execute(notebook, cwd=str(tmp_path))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 3
