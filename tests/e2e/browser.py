"""Drives headless Chromium as a user would, through its DevTools protocol on a pair of pipes."""
import base64
import json
import os
import select
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from support import PATIENCE_S

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--remote-debugging-pipe"]
KEY_CODES = {"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39,
             "ArrowDown": 40}
CONTROL = 2
Point = tuple[float, float]


class Browser:
    def __init__(self) -> None:
        program = shutil.which("chromium")
        if not program:
            raise FileNotFoundError("chromium is not on PATH")
        self.profile = tempfile.TemporaryDirectory(prefix="stylet-browser-", ignore_cleanup_errors=True)
        # It refuses to start as root with its sandbox.
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program, *FLAGS, *as_root,
             f"--user-data-dir={self.profile.name}", "about:blank"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.unread = b""
        self.sent = 0
        self.session: dict[str, str] = {}
        self.is_loaded = False
        self.complaints: list[Any] = []  # exceptions, console output, dialogs and violations of the page's policy
        self.requests: list[str] = []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in "Page", "Runtime", "Log", "Network":
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self) -> None:
        """The browser ends when its pipe does."""
        try:
            self.process.communicate(timeout=PATIENCE_S)
        finally:
            self.process.kill()
            self.profile.cleanup()

    def receive(self) -> Any:
        assert self.process.stdout
        while b"\0" not in self.unread:
            is_ready = select.select([self.process.stdout], [], [], PATIENCE_S)[0]
            more = os.read(self.process.stdout.fileno(), 1 << 20) if is_ready else b""
            if not more:
                raise ConnectionError("the browser does not answer")
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        event = message.get("method")
        if event in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded", "Page.javascriptDialogOpening"):
            self.complaints.append(message["params"])
        elif event == "Network.requestWillBeSent":
            self.requests.append(message["params"]["request"]["url"])
        self.is_loaded |= event == "Page.loadEventFired"
        return message

    def call(self, method: str, **parameters: Any) -> Any:
        assert self.process.stdin
        self.sent += 1
        self.process.stdin.write(json.dumps({"id": self.sent, "method": method, "params": parameters, **self.session}).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self.receive()).get("id") != self.sent:
            pass
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def evaluate(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{expression}: {answer['result']}")
        return answer["result"].get("value")

    def settle(self) -> None:
        self.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def open(self, page: Path, width: int = 1200, height: int = 900, scheme: str = "light") -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.is_loaded, self.complaints, self.requests = False, [], []
        self.call("Page.navigate", url=page.as_uri())
        while not self.is_loaded:
            self.receive()
        self.settle()

    def each(self, selector: str, expression: str) -> list[Any]:
        """The expression for each `node` that the selector matches."""
        return list(self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(node => {expression})"))

    def texts(self, selector: str) -> list[str]:
        """Of what is shown."""
        return [text for text in self.each(selector, "node.checkVisibility() ? node.textContent : null") if text is not None]

    def text(self, selector: str) -> str:
        return "".join(self.texts(selector))

    def point(self, selector: str, across: float = 0.5, down: float | None = None) -> Point:
        """Scrolls to the element. `across` is a share of its width, and `down` is in pixels."""
        (box,) = self.each(selector, "(node.scrollIntoView({block: 'nearest'}), node.getBoundingClientRect().toJSON())")
        return box["left"] + across * box["width"], box["top"] + (box["height"] / 2 if down is None else down)

    def mouse(self, action: str, at: Point, **more: Any) -> None:
        self.call("Input.dispatchMouseEvent", type=f"mouse{action}", x=at[0], y=at[1], **more)

    def drag(self, start: Point, end: Point) -> None:
        self.mouse("Pressed", start, button="left", clickCount=1)
        if end != start:
            self.mouse("Moved", end, button="left", buttons=1)
        self.mouse("Released", end, button="left", clickCount=1)
        self.settle()

    def click(self, where: str | Point) -> None:
        at = self.point(where) if isinstance(where, str) else where
        self.drag(at, at)

    def press(self, *keys: str) -> None:
        for key in keys:
            text = "\r" if key == "Enter" else "" if key in KEY_CODES else key
            for action in "keyDown", "keyUp":
                self.call("Input.dispatchKeyEvent", type=action, key=key, text=text, windowsVirtualKeyCode=KEY_CODES.get(key, 0))
        self.settle()

    def fill(self, selector: str, text: str) -> None:
        self.each(selector, "(node.focus(), node.select())")
        self.call("Input.insertText", text=text)
        self.settle()

    def screenshot(self) -> bytes:
        """A PNG."""
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
