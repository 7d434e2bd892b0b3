"""The released interface of a playground in a notebook."""

import gc
import inspect
import weakref

import ipywidgets
import nbformat
import pytest
from nbclient import NotebookClient

from course_utils import playgrounds


def test_control_value_redraws_and_reset_restores():
    playground, other = playgrounds.learning_rate(), playgrounds.learning_rate()
    initial_frame = playground.frame()
    assert isinstance(playground.controls["lr"], ipywidgets.FloatLogSlider)
    playground.controls["lr"].value = 0.0016
    assert playground.status.reached and playground.frame() != initial_frame
    assert not other.status.reached
    playground.reset()
    assert playground.frame() == initial_frame and playground.controls["lr"].value == 5e-5


def test_dependent_control_widgets_follow():
    playground = playgrounds.race()
    controls = playground.controls
    controls["lr"].value = 0.003
    controls["surface"].value = "thirty points"
    assert (controls["lr_adam"].value, controls["w1"].description) == (0.003, "start b")
    playground.set(surface="Rosenbrock")
    assert (controls["w1"].min, controls["w1"].value, controls["w1"].max) == (-1, 2, 3)
    assert controls["surface"].value == "Rosenbrock"


def test_widget_shows_the_value_used_after_rounding():
    playground = playgrounds.overfitting()
    for value in (11.2, 11.3):
        playground.controls["epochs"].value = value
        assert playground.controls["epochs"].value == 11


def test_factory_keeps_its_signature_and_unknown_names_are_reported():
    assert list(inspect.signature(playgrounds.race).parameters) == ["optimizer", "loss"]
    with pytest.raises(AttributeError, match="'rase'"):
        playgrounds.rase()


def test_controls_keep_working_without_a_reference_to_the_playground():
    controls = playgrounds.race().controls
    controls["lr"].value = 0.1
    assert controls["lr_sgd"].value == 0.1


def test_unreferenced_playground_is_freed():
    playground = playgrounds.two_minima()
    references = [weakref.ref(playground), weakref.ref(playground.controls["lr"])]
    del playground
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_output_is_one_bundle_and_rerunning_a_cell_closes_its_playground():
    sources = [
        "import gc; from course_utils import playgrounds; kept = playgrounds.learning_rate(); kept",
        *["playgrounds.two_minima()"] * 3,
        "gc.collect(); print(sum(type(item).__name__ == 'Scene' for item in gc.get_objects()))",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, kernel_name="python3").execute()
    assert notebook.cells[-1].outputs[0].text.strip() == "2"
    (output,) = notebook.cells[0].outputs
    assert set(output.data) == {
        "application/vnd.jupyter.widget-view+json",
        "image/png",
        "text/plain",
    }
    assert output.data["text/plain"].startswith("Playground (run the cell to use it). Goal: ")
    assert output.metadata["image/png"]["alt"]
