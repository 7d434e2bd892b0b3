import os

import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

from course_utils.publish import libraries
from course_utils.publish.sources import PublishError

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def skip_outside_ci(reason):
    """A user's machine may lack a tool. CI must not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def library_cache():
    """Requires the third-party files to be cached already, since tests contact no outside host."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("npm_config_offline", "true")
        patch.setenv("PIP_NO_INDEX", "true")
        try:
            libraries.read_numpy_wheel()
            for package in libraries.NPM_FILE_PATTERNS:
                libraries.read_npm_files(package)
        except PublishError:
            skip_outside_ci("Needs one earlier `gd-course export slides --offline DIR`.")
