"""Headless Chromium, driven over the DevTools pipe. It opens no port, and resolves no name."""

import base64
import itertools
import json
import os
import select
import signal
import subprocess
from pathlib import Path

from harness import wait_until

_FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
_KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36}
_KEY_CODES |= {"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}
_LIMIT_S = 120
WIDTH = 1100


class Browser:
    def __init__(self, program: str, folder: Path):
        flags = [*_FLAGS, f"--user-data-dir={folder}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")  # It does not start as root otherwise.
        with (folder / "chromium.log").open("w") as log:
            # It reads descriptor 3 and writes descriptor 4.
            self._process = subprocess.Popen(
                ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", program, *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        self._log = folder / "chromium.log"
        self._ids = itertools.count(1)
        self._unread = b""
        self.events = []

    def receive(self) -> dict:
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], _LIMIT_S)[0], "Chromium is silent"
            more = os.read(self._process.stdout.fileno(), 1 << 20)
            assert more, f"Chromium ended: {self._log.read_text()}"
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method: str, session: str | None = None, **params) -> dict:
        request = {"id": next(self._ids), "method": method, "params": params}
        if session:
            request["sessionId"] = session
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self.receive()).get("id") != request["id"]:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def close(self):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()


class Page:
    """A tab that has loaded a file."""

    def __init__(self, browser: Browser, path: Path):
        self._browser = browser
        self.path = path
        self._target = browser.call("Target.createTarget", url="about:blank")["targetId"]
        attached = browser.call("Target.attachToTarget", targetId=self._target, flatten=True)
        self._session = attached["sessionId"]
        for domain in ["Page", "Runtime", "Log", "Network"]:
            self.call(f"{domain}.enable")
        self.resize(WIDTH)
        self.call("Page.navigate", url=path.as_uri())
        self.evaluate("""document.readyState === "complete" ||
            new Promise((done) => addEventListener("load", () => done()))""")

    def call(self, method: str, **params) -> dict:
        return self._browser.call(method, self._session, **params)

    def evaluate(self, expression: str):
        reply = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def each(self, selector: str, expression: str) -> list:
        """Evaluates an expression of `e` for each element that matches."""
        matches = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{matches}.map((e) => {expression})")

    def texts(self, selector: str) -> list[str]:
        return self.each(selector, "e.textContent")

    def text(self, selector: str) -> str:
        (text,) = self.each(selector, "e.innerText")
        return text

    def focus(self, selector: str):
        (_,) = self.each(selector, "e.focus()")

    def press(self, *keys: str):
        for key in keys:
            event = {"key": key, "windowsVirtualKeyCode": _KEY_CODES.get(key, 0)}
            text = "\r" if key == "Enter" else key if len(key) == 1 else ""
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def mouse(self, kind: str, selector: str, x: int, y: int, **details):
        """At a place in an element."""
        self.each(selector, "e.scrollIntoView({block: 'center'})")
        self._settle()  # A wheel's target is found in the last frame that was drawn.
        (box,) = self.each(selector, "e.getBoundingClientRect().toJSON()")
        self.call("Input.dispatchMouseEvent", type=kind, x=box["x"] + x, y=box["y"] + y, **details)
        self._settle()

    def _settle(self):
        """Waits for a layout, and for the drawing that follows from it."""
        for _ in range(3):
            self.evaluate("new Promise(requestAnimationFrame)")

    def resize(self, width: int):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        wait_until(lambda: self.evaluate("innerWidth") == width, "the page has its new width")
        self._settle()

    def set_scheme(self, scheme: str):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[feature])
        self._settle()

    def screenshot(self, height: int | None = None) -> bytes:
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        clip = size | {"height": height or size["height"], "scale": 1}
        reply = self.call("Page.captureScreenshot", captureBeyondViewport=True, clip=clip)
        return base64.b64decode(reply["data"])

    def _events(self, *methods: str) -> list[dict]:
        mine = (e for e in self._browser.events if e.get("sessionId") == self._session)
        return [event["params"] for event in mine if event["method"] in methods]

    def problems(self) -> list:
        """Whatever reached the console, and any request but that for the page."""
        self._settle()
        urls = [event["request"]["url"] for event in self._events("Network.requestWillBeSent")]
        assert self.path.as_uri() in urls
        said = self._events("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        return said + [url for url in urls if url not in (self.path.as_uri(), "data:,")]

    def close(self):
        self._browser.call("Target.closeTarget", targetId=self._target)
