"""A private Docker daemon with no network, and a base image made from BusyBox.

It needs root and Debian's `docker.io` and `busybox-static`. It shares nothing with a daemon that the machine runs.
"""

import io
import os
import shutil
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

IMAGE = "symrepl-test:busybox"
_NO_NETWORK = ("--bridge=none", "--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false")


def missing():
    """Why no daemon can be started here, or None."""
    if absent := [name for name in ("dockerd", "containerd", "busybox", "unshare") if not shutil.which(name)]:
        return f"needs {', '.join(absent)}: apt-get install docker.io busybox-static"
    return None if os.geteuid() == 0 else "a private Docker daemon needs root"


class DockerDaemon:
    def __enter__(self):
        # Not pytest's folder, which is too long a path for a socket.
        self._folder = Path(tempfile.mkdtemp(prefix="dockerd-"))
        self.host = f"unix://{self._folder}/docker.sock"
        settings = self._folder / "daemon.json"
        settings.write_text("{}")
        places = [f"--{name}={self._folder / name}" for name in ("data-root", "exec-root", "pidfile")]
        command = ["dockerd", "-H", self.host, f"--config-file={settings}", "--storage-driver=vfs", *places]
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                ["unshare", "--net", "--mount", *command, *_NO_NETWORK], stdout=log, stderr=log
            )
        try:
            self._wait_until_ready()
            self.docker("import", "-", IMAGE, input=_root_filesystem())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self._process.terminate()
        self._process.wait(60)
        shutil.rmtree(self._folder)

    def docker(self, *arguments, input=None):
        command = ["docker", "-H", self.host, *arguments]
        return subprocess.run(command, input=input, capture_output=True, check=True).stdout.decode()

    def _wait_until_ready(self):
        log, deadline = self._folder / "log", time.monotonic() + 60
        while "API listen on" not in log.read_text():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"dockerd did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.05)


def _root_filesystem():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
        archive.add(shutil.which("busybox"), "bin/busybox")
        for name in ("sh", "timeout", "cat", "ls"):
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(link)
    return packed.getvalue()
