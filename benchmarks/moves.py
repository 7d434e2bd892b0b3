"""A move of each playground inside a real kernel, and the kernel's memory after many."""

import gc
import json
from functools import partial
from statistics import median

import ipywidgets as widgets
import numpy as np
import psutil
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from benchmarks.timing import Row, measure_seconds


def get_slider_values(slider, count):
    """Values spread over the slider, none of them repeated, so that no cache can answer."""
    values = slider.min + (slider.max - slider.min) * (np.arange(1, count + 1) * 0.618034 % 1)
    return (10**values if isinstance(slider, widgets.FloatLogSlider) else values).tolist()


def measure_move(slider):
    return median(
        measure_seconds(partial(setattr, slider, "value", v)) for v in get_slider_values(slider, 25)
    )


def measure_slowest_slider(playground):
    times = []
    for control in playground.controls.values():
        if hasattr(control, "max"):
            times.append(measure_move(control))
            playground.reset()
    return max(times)


def measure_memory_megabytes():
    gc.collect()
    return psutil.Process().memory_info().rss / 1e6


def run_in_kernel(*cells):
    """Run the cells, and return the value of the last."""
    setup = "from benchmarks.moves import *; from course_utils import playgrounds"
    sources = [setup, *cells[:-1], f"print(json.dumps({cells[-1]}))"]
    notebook = new_notebook(cells=[new_code_cell(source) for source in sources])
    NotebookClient(notebook, kernel_name="python3").execute()
    return json.loads(notebook.cells[-1].outputs[-1].text)


def run_benchmarks():
    race, rebuilt, slider_times = run_in_kernel(
        "from benchmarks.rebuilt_race import create_rebuilt_race",
        "race, peer = playgrounds.race(), create_rebuilt_race(); display(race, peer)",
        "times = measure_move(race.controls['lr']), measure_move(peer.children[0])",
        "names = [name for name in playgrounds.__all__ if name != 'race']",
        "slider_times = {n: measure_slowest_slider(getattr(playgrounds, n)()) for n in names}",
        "[*times, slider_times]",
    )
    yield Row("a move in the race, in the kernel", race, "`interact`", rebuilt, min_speedup=10)
    for name, time in slider_times.items():
        yield Row(f"`{name}`, its slowest slider", time, "the race", race, max_ratio=1)

    moves = "for v in get_slider_values(race.controls['lr'], {}): race.controls['lr'].value = v"
    before, moved, warm, rerun, figures = run_in_kernel(
        "import matplotlib.pyplot as plt; race = playgrounds.race(); race",
        moves.format(50),
        "before = measure_memory_megabytes()",
        moves.format(1000),
        "moved = measure_memory_megabytes()",
        *["playgrounds.race()"] * 10,
        "warm = measure_memory_megabytes()",
        *["playgrounds.race()"] * 50,
        "[before, moved, warm, measure_memory_megabytes(), plt.get_fignums()]",
    )
    assert not figures
    yield Row("kernel after 1,000 moves", moved, "before", before, max_ratio=1.05, unit="MB")
    yield Row(
        "kernel after 50 re-runs of the cell", rerun, "before", warm, max_ratio=1.05, unit="MB"
    )
