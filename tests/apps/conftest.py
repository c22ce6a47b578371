import pytest

from tests.servers import write_files
from toolpane.apps.load import load_app
from toolpane.problems import Report


@pytest.fixture
def load_files(tmp_path):
    """A function that writes an app's files, and returns the app with its problems as text."""

    apps = []  # an app's modules go when it does

    def load(files, folder="shop"):
        report = Report()
        app = load_app(write_files(tmp_path / folder, files), report)
        apps.append(app)
        return app, list(map(str, report.problems))

    return load
