import shutil
from contextlib import ExitStack, closing

import pytest
from browsing import Tab, chromium, serving


@pytest.fixture(scope="module")
def browser():
    for module in ("fastapi", "uvicorn", "playwright"):
        pytest.importorskip(module, reason="needs the 'label' extra and Playwright")
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser):
    """Opens a session's page in a new tab, whose script must not fail."""
    links, tabs = {}, []
    with ExitStack() as stack:

        def show(session):
            if session not in links:
                links[session] = stack.enter_context(serving(session))
            tabs.append(Tab(browser, links[session], session.tiled(0).size, window=(1100, 640)))
            stack.enter_context(closing(tabs[-1].page))
            return tabs[-1]

        yield show
    assert not [fault for tab in tabs for fault in tab.faults]
