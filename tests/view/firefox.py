"""Drives an ordinary Firefox over WebDriver. Playwright can drive only its own patched build."""

import json
import socket
import subprocess
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

from tests.support.suites import wait_for
from tests.support.system import free_port
from tests.support.toolchains import from_conda_forge

ENTER = "\ue007"
_PREFERENCES = {"network.dns.disabled": True, "devtools.console.stdout.content": True}


class Firefox:
    def __init__(self, driver, program):
        self._address = f"{driver}/session"
        options = {"binary": str(program), "args": ["-headless"], "prefs": _PREFERENCES}
        wanted = {"alwaysMatch": {"moz:firefoxOptions": options, "timeouts": {"implicit": 60_000}}}
        self._address += "/" + self.send("", capabilities=wanted)["sessionId"]

    def send(self, path, method="POST", **fields):
        body = json.dumps(fields).encode() if method == "POST" else None
        request = Request(self._address + path, body, {"Content-Type": "application/json"}, method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=200) as response:
            return json.load(response)["value"]

    def evaluate(self, expression, *arguments):
        return self.send("/execute/sync", script=f"return {expression}", args=arguments)

    def open(self, url):
        self.send("/url", url=url)

    def texts(self, selector):
        return self.evaluate("[...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def shows(self, selector, text):
        """Waits until an element holds the text."""
        wait_for(lambda: any(text in each for each in self.texts(selector)))

    def click(self, selector):
        [element] = self.send("/element", using="css selector", value=selector).values()
        self.send(f"/element/{element}/click")

    def press(self, keys):
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.send("/actions", actions=[{"type": "key", "id": "keyboard", "actions": actions}])


@contextmanager
def launched(home):
    """A headless Firefox in which no name resolves. Its console goes to `home`/console.log."""
    programs, port = from_conda_forge("firefox", "firefox", "geckodriver"), free_port()

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [programs / "geckodriver", "--port", str(port), "--websocket-port", "0", "--profile-root", home]
    with (
        (home / "console.log").open("w") as log,
        subprocess.Popen(command, env={"HOME": str(home)}, stdout=log, stderr=log) as driver,
    ):
        try:
            wait_for(listening)
            browser = Firefox(f"http://127.0.0.1:{port}", programs / "FirefoxApp/firefox")
            try:
                yield browser
            finally:
                browser.send("", "DELETE")
        finally:
            driver.terminate()
