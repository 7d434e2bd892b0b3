"""What `check`, `hint` and `solution` output in a notebook."""

import nbformat
from nbclient import NotebookClient

from course_utils import check, hint, solution

CHECK, HINT, SOLUTION = 'check("one_step", 3.6)', 'hint("one_step")', 'solution("one_step")'
EXPECTED_OUTPUTS = {
    "from course_utils import check, hint, solution": [],
    CHECK: [CHECK],
    f"{HINT}\n{CHECK}": [HINT, CHECK],
    f"{CHECK}\n{HINT}": [CHECK, HINT],
    f"{SOLUTION}\n{CHECK}\nw = 1": [SOLUTION, CHECK],
    f"for _ in range(20):\n    {CHECK}": [CHECK] * 20,
    f"result = {CHECK}\nresult": [CHECK],
    f"result = {CHECK}\nassert not {CHECK}.passed\ncode = {SOLUTION}.code": [],
}


def test_each_unused_result_is_displayed_once_with_its_metadata():
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, EXPECTED_OUTPUTS)])
    NotebookClient(notebook, kernel_name="python3").execute()
    texts = {
        CHECK: repr(check("one_step", 3.6)),
        HINT: repr(hint("one_step")),
        SOLUTION: repr(solution("one_step")),
    }
    metadata = {CHECK: {"exercise": "one_step", "verdict": "failed", "mistake": "wrong-sign"}}
    for cell, calls in zip(notebook.cells, EXPECTED_OUTPUTS.values()):
        actual = [(out.data["text/plain"], out.metadata.get("gd_course")) for out in cell.outputs]
        assert actual == [(texts[call], metadata.get(call)) for call in calls], cell.source


def test_first_line_states_the_verdict():
    first_lines = [repr(check("one_step", answer)).splitlines()[0] for answer in (2.4, 0, ...)]
    assert first_lines == [
        "✓ Correct: one_step",
        "✗ Not yet: one_step",
        "○ Not attempted yet: one_step",
    ]
