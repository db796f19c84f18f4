import json
import os
import shutil
import socket
import subprocess
import time

import pytest

from support.viewing import SHOP, chat, write_chats

# Firefox looks no host up, so it reaches only the viewer.
PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.connectivity-service.enabled": False}


class Firefox:
    """Over Marionette, which is built in: Playwright sends commands that Debian's build does not know."""

    def __init__(self, port):
        self._stream = socket.create_connection(("127.0.0.1", port), timeout=150).makefile("rwb")
        self._receive()
        self.send("NewSession", timeouts={"implicit": 90_000})

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error["message"]
        return result

    def find(self, path):
        return next(iter(self.send("FindElement", using="xpath", value=path)["value"].values()))

    def click(self, path):
        self.send("ElementClick", id=self.find(path))

    def fill(self, path, text):
        self.send("ElementClear", id=(element := self.find(path)))
        self.send("ElementSendKeys", id=element, text=text)

    def _receive(self):
        return json.loads(self._stream.read(int(b"".join(iter(lambda: self._stream.read(1), b":")))))


@pytest.fixture
def firefox(tmp_path_factory):
    program = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("Firefox is not installed")
    profile = tmp_path_factory.mktemp("firefox")
    (profile / "user.js").write_text("".join(f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in PREFERENCES.items()))
    command, port = [program, "--headless", "--marionette", "--profile", profile], profile / "MarionetteActivePort"
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}) as process:
        try:
            while process.poll() is None and not (port.exists() and port.read_text()):
                time.sleep(0.1)
            yield Firefox(int(port.read_text()))
        finally:
            process.terminate()


def test_finding_reading_forking_and_a_file_work_in_firefox(firefox, serve, export, project):
    bundle = project.record(SHOP)
    chats = write_chats(project.folder / "chats.jsonl", chat("c", "Where is it?", "In Lima."))
    for address in (export(bundle, chats), serve(bundle, chats, allow=("pay",))):
        firefox.send("Navigate", url=address)
        firefox.fill("//input[@type='search']", "clerk")
        firefox.find("//span[.='1 of 2 runs']")
        firefox.click("//a[@class='run-row']")
        firefox.find("//mark[@class='current'][.='clerk']")
    firefox.click("//button[.='Fork here']")
    firefox.click("//button[.='Answer']")
    firefox.fill("//textarea", "Porto")
    firefox.fill("//input[@type='number']", "1")
    firefox.click("//button[.='Run trials']")
    firefox.find("//p[starts-with(., '1 of 1 passed. Spent')]")
    firefox.click("//a[@class='trial-row']")
    assert "Porto" in firefox.send("GetElementText", id=firefox.find("//ins"))["value"]
