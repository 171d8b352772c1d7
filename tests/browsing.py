"""Running `partwise label`, and using its page in Chromium as a person would."""

import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np

import partwise as pw

#: The first run on a machine compiles the kernels.
PATIENCE = 240_000

_GLANCE = 5_000
#: The page takes a key that comes sooner than this for one meant for the picture before.
_LOOK_SECONDS = 0.75
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
#: Where the picture has been painted, from the canvas itself rather than the page's own sums.
_PAINTED = """async () => {
    await new Promise(requestAnimationFrame);
    const canvas = document.querySelector("#pixels"), box = canvas.getBoundingClientRect();
    const span = (...line) => {
        const { data } = canvas.getContext("2d").getImageData(...line);
        const alpha = data.filter((_, i) => i % 4 === 3);
        return [alpha.findIndex((a) => a > 127), alpha.findLastIndex((a) => a > 127) + 1];
    };
    const [left, right] = span(0, canvas.height >> 1, canvas.width, 1);
    const [top, bottom] = span(canvas.width >> 1, 0, 1, canvas.height);
    return [[left, top], [right, bottom]].map(
        ([x, y]) => [box.left + x / devicePixelRatio, box.top + y / devicePixelRatio]);
}"""
_MARKS = """async () => {
    await new Promise(requestAnimationFrame);
    return [...document.querySelectorAll("#marks .active .ring")].map((ring) => {
        const { e, f } = ring.getScreenCTM();
        return [+ring.parentNode.dataset.index, e, f];
    });
}"""


@contextmanager
def server(*arguments, python=sys.executable):
    """The running command and the link that it printed."""
    command = [python, "-m", "partwise", "label", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()


@contextmanager
def serving(session):
    """The link to a session's page, served by this process, which is quicker than the command."""
    import uvicorn

    from partwise.web.app import create_app

    config = uvicorn.Config(create_app(session, "t"), lifespan="off", ws="none", log_level="error")
    served = uvicorn.Server(config)
    with session, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (thread := threading.Thread(target=served.run, args=[[listener]])).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/?token=t"
        finally:
            served.should_exit = served.force_exit = True
            thread.join()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        yield browser
        browser.close()


def saved(folder):
    """The accepted objects, by picture."""
    path = folder / "partwise-labels.json"
    return {i.source.name: i.objects for i in pw.read_labels(path)} if path.exists() else {}


class Tab:
    """The page. Positions are the picture's pixels, for a picture that is shown whole."""

    def __init__(self, browser, link, size, window=(1360, 800), scale=1):
        viewport = {"width": window[0], "height": window[1]}
        self.page = page = browser.new_page(viewport=viewport, device_scale_factor=scale)
        self.size, self.faults, self.requests, self._asking = np.array(size), [], [], set()
        self._seen = 0.0
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("request", self._note)
        for ending in ("requestfinished", "requestfailed"):
            page.on(ending, lambda request: self._asking.discard(request))
        page.goto(link)
        self.see("#title:not(:empty)")
        self.see("#stage:not([inert]), #question[open]")

    @property
    def title(self):
        return self.page.inner_text("#title")

    def see(self, selector):
        """Wait for an element, but not on a page whose script has failed."""
        from playwright.sync_api import TimeoutError

        for _ in range(PATIENCE // _GLANCE):
            assert not self.faults
            with suppress(TimeoutError):
                found = self.page.wait_for_selector(selector, state="attached", timeout=_GLANCE)
                self._seen = time.monotonic()
                return found
        raise AssertionError(
            f"No {selector} appeared. The page says: {self.page.inner_text('body')}"
        )

    def kinds(self):
        return self.page.eval_on_selector_all("#parts li", "all => all.map(li => li.dataset.kind)")

    def name(self, text):
        self.page.fill("#naming textarea", text)
        self.press("Control+Enter")
        self.see("#naming:not([open])")
        self.see("#parts li")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def turn(self, key="Enter"):
        """Press a key that leads to another picture."""
        if key in ("Enter", "s"):
            time.sleep(max(self._seen + _LOOK_SECONDS - time.monotonic(), 0))
        self.press(key)
        self.see("#stage:not([inert])")

    def go(self, number):
        self.page.fill("#place", str(number))
        self.page.press("#place", "Enter")
        self.see("#place:not(:focus)")

    def text(self, selector):
        return self.page.inner_text(selector)

    def selected(self, among="#parts"):
        return self.page.locator(f"{among} [aria-current=true] span").all_inner_texts()

    def click(self, xy):
        self.page.mouse.click(*self.on_screen(xy))

    def drag(self, start, end):
        start, end = self.on_screen([start, end])
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up()

    def on_screen(self, xy):
        low, high = np.array(self.page.evaluate(_PAINTED))
        return (low + (np.array(xy) + 0.5) * (high - low) / self.size).tolist()

    def marks(self):
        """Where the points are drawn in the window, once the model has answered; NaN if nowhere."""
        while True:
            marks = self.page.evaluate(_MARKS)
            if not self._asking and marks == self.page.evaluate(_MARKS) and not self._asking:
                break
        xy = np.full((len(self.kinds()), 2), np.nan)
        for index, *at in marks:
            xy[index] = at
        return xy

    def points(self):
        marks, (low, high) = self.marks(), np.array(self.page.evaluate(_PAINTED))
        return (marks - low) * self.size / (high - low) - 0.5

    def _note(self, request):
        self.requests.append(request.url)
        if request.url.endswith("/predict"):
            self._asking.add(request)
