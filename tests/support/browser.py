"""Chromium or Firefox, without a window and with local files only, driven by WebDriver BiDi.

Firefox speaks that protocol itself, and Chromium through chromedriver. Clicks and keys are the browser's own
input events, so one that lands on the wrong element fails as it would for a person.
"""

import base64
import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack, closing, contextmanager
from itertools import count

from selenium import webdriver
from selenium.webdriver import Keys
from websocket import create_connection

CHROMIUM_FLAGS = """headless disable-gpu disable-quic no-first-run disable-background-networking
disable-component-update disable-sync disable-software-rasterizer disable-smooth-scrolling disable-extensions
disable-features=BackForwardCache,SpareRendererForSitePerProcess,RenderDocument"""
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
    "fission.autostart": False,
    "general.smoothScroll": False,
    "layout.frame_rate": 20,
    "accessibility.force_disabled": 1,
}
HELPERS = """
const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => $$(selector).map((each) => each.textContent);
const until = async (find) => {
  for (let tries = 0; tries < 1500 && !find(); tries++) await new Promise((done) => setTimeout(done, 10));
  if (!find()) throw new Error("it did not come to pass");
  return find();
};
const inSight = (node) => {
  const { left, top, width, height } = node.getBoundingClientRect();
  return node.contains(document.elementFromPoint(left + Math.min(width / 2, 20), top + height / 2));
};
"""
PATIENCE = 60


@contextmanager
def launch(name, folder):
    with ExitStack() as stack:
        address = _firefox(stack, folder) if name == "firefox" else _chromium(stack)
        socket = create_connection(address, PATIENCE, suppress_origin=True, http_no_proxy=["*"])
        yield Browser(stack.enter_context(closing(socket)), is_new=name == "firefox")


def _chromium(stack):
    options = webdriver.ChromeOptions()
    options.binary_location, options.web_socket_url = shutil.which("chromium"), True
    for flag in [*CHROMIUM_FLAGS.split(), *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    return stack.enter_context(webdriver.Chrome(options, service)).caps["webSocketUrl"]


def _firefox(stack, folder):
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in FIREFOX_PREFERENCES.items())
    (folder / "user.js").write_text("".join(lines))
    command = ["firefox-esr", "--headless", "--offline", "--no-remote", "--remote-debugging-port", "0"]
    with (folder / "log").open("w") as log:
        environment = os.environ | {"HOME": str(folder)}
        process = subprocess.Popen([*command, "--profile", folder], stdout=log, stderr=log, env=environment)
    stack.enter_context(process)
    stack.callback(process.terminate)
    for _ in range(PATIENCE * 10):
        if found := re.search(r"listening on (ws://\S+)\n", said := (folder / "log").read_text()):
            return f"{found[1]}/session"
        try:
            process.wait(0.1)
            break
        except subprocess.TimeoutExpired:
            continue
    raise RuntimeError(f"Firefox did not start:\n{said}")


class Browser:
    def __init__(self, socket, is_new):
        self.socket, self.numbers, self.logged, self.viewport = socket, count(), [], None
        if is_new:
            self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")["context"]  # A new tab has the focus.
        self.send("session.subscribe", events=["log.entryAdded"])

    def send(self, method, **parameters):
        number = next(self.numbers)
        self.socket.send(json.dumps({"id": number, "method": method, "params": parameters}))
        while (message := json.loads(self.socket.recv())).get("id") != number:
            if message.get("method") == "log.entryAdded":
                self.logged.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def tell(self, method, **parameters):
        return self.send(method, context=self.context, **parameters)

    def open(self, address):
        self.tell("browsingContext.navigate", url=address, wait="complete")

    def reload(self):
        self.tell("browsingContext.reload", wait="complete")

    def back(self):
        self.value("history.back()")

    def resize(self, width, height=720):
        if (viewport := {"width": width, "height": height}) != self.viewport:
            self.viewport = viewport
            self.tell("browsingContext.setViewport", viewport=viewport)
            self.wait(f"innerWidth === {width}")

    def screenshot(self):
        return base64.b64decode(self.tell("browsingContext.captureScreenshot")["data"])

    def value(self, expression):
        """The value of JavaScript, which may use `HELPERS`."""
        code = f"(async () => {{ {HELPERS} return JSON.stringify(await ({expression}) ?? null); }})()"
        done = self.send(
            "script.evaluate", expression=code, target={"context": self.context}, awaitPromise=True
        )
        assert done["type"] == "success", (expression, done["exceptionDetails"]["text"])
        return json.loads(done["result"]["value"])

    def wait(self, condition):
        self.value(f"until(() => Boolean({condition}))")

    def texts(self, selector):
        return self.value(f"(await until(() => $({json.dumps(selector)})), texts({json.dumps(selector)}))")

    def text(self, selector):
        return self.texts(selector)[0]

    def click(self, selector, index=0, times=1, along=0.5):
        """`along` says how far from its left edge, as a share of its width."""
        x, y = self.value(f"""(async () => {{
            const node = await until(() => $$({json.dumps(selector)}).at({index}));
            const point = () => {{
              const box = node.getBoundingClientRect();
              return [box.left + box.width * {along}, box.top + box.height / 2].map(Math.round);
            }};
            if (!node.contains(document.elementFromPoint(...point())))
              scrollBy(0, point()[1] - innerHeight / 2);
            return point();
        }})()""")
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")] * times
        self._act("pointer", [{"type": "pointerMove", "x": x, "y": y}, *presses])

    def press(self, *keys):
        """Each is the name of a key in Selenium's list, or text to type."""
        typed = "".join(getattr(Keys, each, each) for each in keys)
        self._act("key", [{"type": kind, "value": each} for each in typed for kind in ("keyDown", "keyUp")])

    def _act(self, kind, actions):
        self.tell("input.performActions", actions=[{"type": kind, "id": kind, "actions": actions}])
