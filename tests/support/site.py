"""A small shop on 127.0.0.1, with a login and a form, for tests that drive a real browser."""

import gzip
import itertools
import secrets
import shutil
import socket
import threading
import weakref
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

PASSWORD = "open sesame & co*"
# This list replaces Playwright's own, so it repeats those of its entries that bear on pages.
_FEATURES_OFF = """AvoidCorsURLLoaderRestartOnRedirect AvoidUnnecessaryBeforeUnloadCheckSync AimEnabled
    DestroyProfileOnBrowserClose HttpsFirstBalancedModeAutoEnable HttpsUpgrades LensOverlay MediaRouter
    NetworkTimeServiceQuerying OptimizationHints PaintHolding PreconnectToSearch ThirdPartyStoragePartitioning
    SpareRendererForSitePerProcess WebUIOmniboxAimPopup WebUIOmniboxPopup"""
LAUNCH = {
    "executable_path": shutil.which("chromium"),
    "args": [
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        # Processes for the address bar and the GPU are much of what a launch costs.
        f"--disable-features={','.join(_FEATURES_OFF.split())}",
        "--disable-gpu",
        "--disable-software-rasterizer",
        "--in-process-gpu",
    ],
}
"""Options for Playwright's `launch`."""

_PAGES = {
    "/": '<h1>Shop</h1><a href="/login">Sign in</a> <a href="/help" target="_blank">Help</a>',
    "/help": "<h1>Help</h1>",
    "/login": """<h1>Sign in</h1><form method="post" action="/session"><input name="user" aria-label="User">
        <input name="password" type="password" required aria-label="Password"><button>Enter</button></form>""",
    "/order": """<h1>Order for {user}</h1><p id="visit">Visit {visit}</p><p id="stock"></p>
        <form method="post" action="/buy"><input name="item" aria-label="Item"><button>Buy</button></form>
        <script>fetch("/stock?at=" + Date.now()).then(r => r.text()).then(text => stock.innerText = text)</script>""",
    "/receipt": "<h1>Order placed</h1>",
    "/slow": """<h1>Wait</h1><script>
        setTimeout(async () => document.body.innerText = await (await fetch("/stock")).text(), 100)</script>""",
    "/workers": """<h1>Workers</h1><script>
        const closed = () => new Promise(done => new WebSocket(`ws://${location.host}/socket`).onclose = done);
        const answer = worker => new Promise(done => worker.onmessage = event => done(event.data));
        async function work() {
            await navigator.serviceWorker.register("/service.js");
            (await navigator.serviceWorker.ready).active.postMessage("");
            const stock = await answer(navigator.serviceWorker);
            await Promise.all([closed(), answer(new Worker("/worker.js"))]);
            document.body.innerHTML = `<p>${stock}</p>`;
        }
        work()</script>""",
}
_SCRIPTS = {
    "/service.js": 'onmessage = async event => event.source.postMessage(await (await fetch("/stock")).text())',
    "/worker.js": "new WebSocket(`ws://${location.host}/socket`).onerror = () => postMessage('')",
}


class Site:
    """`hits` holds "METHOD /path" for each request, and `orders` each (user, item) that was bought."""

    def __init__(self):
        self.hits, self.orders, self.sessions = [], [], {}
        self.visits = itertools.count(1)
        # It keeps the port from other sockets while the site is off, and accepts nothing.
        holder = socket.socket()
        weakref.finalize(self, holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self._port = holder.getsockname()[1]
        self.switch_on()
        self.host = f"127.0.0.1:{self._port}"
        self.url = f"http://{self.host}"

    def switch_on(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), _Handler)
        self._server.site = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def switch_off(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self):
        site, path = self.server.site, self.path.partition("?")[0]
        form = dict(parse_qsl(self.rfile.read(int(self.headers.get("content-length", 0))).decode()))
        cookie = SimpleCookie(self.headers.get("cookie", "")).get("session")
        user = site.sessions.get(cookie and cookie.value)
        if path != "/favicon.ico":
            site.hits.append(f"{self.command} {path}")
        if path == "/session" and form.get("password") == PASSWORD:
            site.sessions[session := secrets.token_hex(8)] = form["user"]
            return self.send(303, Location="/account", **{"Set-Cookie": f"session={session}; HttpOnly; Max-Age=999"})
        if path in ("/session", "/account", "/order", "/buy") and user is None:
            return self.send(303, Location="/login")
        if path == "/buy":
            site.orders.append((user, form.get("item")))
        if path in ("/account", "/buy"):
            return self.send(303, Location="/order" if path == "/account" else "/receipt")
        if path == "/stock":
            return self.send(200, f"{next(site.visits)} left", "text/plain")
        if path in _SCRIPTS:
            return self.send(200, _SCRIPTS[path], "text/javascript")
        page = _PAGES.get(path, "<h1>Not found</h1>").replace("{user}", str(user))
        page = page.replace("{visit}", str(next(site.visits)))
        return self.send(200 if path in _PAGES else 404, f"<!doctype html><title>{path}</title>{page}")

    do_GET = do_POST = answer  # noqa: N815

    def send(self, status, text="", kind="text/html", **headers):
        body = gzip.compress(text.encode())
        self.send_response(status)
        for name, value in (headers | {"Content-Type": kind, "Content-Encoding": "gzip"}).items():
            self.send_header(name, value)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)
