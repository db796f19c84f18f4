import contextlib
import threading
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from support.site import LAUNCH
from symrepl._fork.limits import Limits
from symrepl._viewer.documents import open_documents
from symrepl._viewer.experiments import Experiments
from symrepl._viewer.server import Server
from symrepl._viewer.standalone import write_page


@pytest.fixture(scope="package")
def _browser():
    """While Playwright runs, no other test could start an event loop."""
    with sync_playwright() as driver, driver.chromium.launch(**LAUNCH) as browser:
        yield browser.new_context(viewport={"width": 1280, "height": 800})


@pytest.fixture(scope="package")
def _tab(_browser):
    tab = _browser.new_page()
    tab.set_default_timeout(90_000)
    return tab


@pytest.fixture
def page(_tab):
    """Fails the test on any console error or warning, exception, dialog, or request that leaves the viewer."""
    faults = []
    listeners = {
        "console": lambda message: faults.append(message.text),
        "pageerror": lambda error: faults.append(error.stack),
        "dialog": lambda dialog: (faults.append(dialog.message), dialog.dismiss()),
        "request": lambda request: request.url.startswith(("http://127.0.0.1:", "file:")) or faults.append(request.url),
    }
    for event, listener in listeners.items():
        _tab.on(event, listener)
    yield _tab
    for event, listener in listeners.items():
        _tab.remove_listener(event, listener)
    assert faults == []


@pytest.fixture(scope="package")
def _servers():
    """They outlive their tests, as the tab may still be asking one for something."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(_servers, project):
    def serve(*paths, **limits):
        documents = _servers.enter_context(open_documents(list(map(Path, paths)), lambda error: None))
        server = _servers.enter_context(Server(documents, Experiments(documents.catalog, Limits(**limits), 1)))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        _servers.callback(server.shutdown)
        return server.url

    return serve


@pytest.fixture
def export(project, tmp_path):
    def export(*paths, **options):
        file = tmp_path / f"page{len(list(tmp_path.iterdir()))}.html"
        with open_documents(list(map(Path, paths)), lambda error: None) as documents, file.open("w") as out:
            write_page(documents, out, **options)
        return file.as_uri()

    return export


@pytest.fixture(params=["serve", "export"])
def either(request):
    return request.getfixturevalue(request.param)
