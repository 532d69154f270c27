"""Starts the viewer, and drives it in a browser that notes whatever a page should never do."""

import re
import signal
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from niceeval.view import Server, Site, export

MODES = ("served", "folder", "file")
PATIENCE_MS = 60_000
PULSE = "/data/pulse"

_NAVIGATE = """hash => new Promise(done => {
    if (location.hash === hash) return done();
    addEventListener("hashchange", () => done(), { once: true });
    location.hash = hash;
})"""


class Viewer:
    """One tab. `faults` has each console error, dialog and request that leaves `home`."""

    def __init__(self, page, url):
        self.page, self.url = page, url
        self.main = page.locator("main")
        self.faults, self.requests = [], []
        home = url.rpartition("/")[0] + "/"
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", self._note_error)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("dialog", lambda dialog: (self.faults.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        page.on("request", lambda request: self._note(request.url, home))

    def _note_error(self, message):
        # The page goes on asking for the pulse after a test has stopped the server.
        if message.type == "error" and not message.location["url"].endswith(PULSE):
            self.faults.append(message.text)

    def _note(self, url, home):
        if not url.endswith(PULSE):
            self.requests.append(url)
        if not url.startswith((home, "data:", "blob:")):
            self.faults.append(f"outside request: {url}")

    def go(self, address=""):
        if self.page.url == "about:blank":
            self.page.goto(f"{self.url}#/{address}")
        else:
            self.page.evaluate(_NAVIGATE, f"#/{address}")
        return self.drawn()

    def reload(self):
        self.page.reload()
        return self.drawn()

    def drawn(self):
        expect(self.main).to_have_attribute("aria-busy", "false")
        return self.main

    def row(self, table, name):
        """The row of a table whose heading holds exactly this name."""
        heading = self.page.locator("th").get_by_text(name, exact=True)
        return self.main.locator(f"table.{table} tbody tr").filter(has=heading)

    def tab(self, name):
        tab = self.main.get_by_role("navigation", name="Evidence").get_by_role("link", name=name)
        tab.click()
        expect(tab).to_have_attribute("aria-current", "true")

    def unfold(self):
        """Opens every fold, and those inside them."""
        while self.main.evaluate(
            """async main => {
                const shut = [...main.querySelectorAll("details:not([open])")];
                await Promise.all(shut.map(fold => new Promise(done => {
                    fold.addEventListener("toggle", done);
                    fold.open = true;
                })));
                return shut.length;
            }"""
        ):
            pass

    def overflow(self):
        """By how many pixels the page is wider than the screen."""
        return self.page.evaluate("document.documentElement.scrollWidth - innerWidth")


@contextmanager
def in_thread(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/"
        finally:
            server.shutdown()


@contextmanager
def published(results, mode, scratch):
    """The address of a results folder's viewer, made in this process."""
    if mode == "served":
        with in_thread(Server(Site(results))) as url:
            yield url
    else:
        yield export(Site(results), scratch / ("site" if mode == "folder" else "report.html")).as_uri()


def hosted(folder):
    """A plain static host."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    return in_thread(ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)))


@contextmanager
def serving(process):
    """The address that a running `niceeval view` prints. Ctrl-C must end it cleanly."""
    with process:
        try:
            urls = (found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
            url = next(urls, None)
            assert url, process.stderr.read()
            yield url
            # A background job ignores Ctrl-C, and so do its children.
            if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
                process.send_signal(signal.SIGINT)
                _, errors = process.communicate(timeout=60)
                assert (process.returncode, errors) == (0, "")
        finally:
            process.kill()
