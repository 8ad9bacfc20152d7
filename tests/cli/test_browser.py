"""The report in a real browser: whatever a table holds stays text."""

import os
import shutil
import subprocess
import threading
from base64 import b64decode
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from tests.samples import blobs

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which("chromium") or os.environ.get("CI")), reason="needs Debian's chromium"
    ),
]


@pytest.fixture
def server():
    """The only address that the hostile text names. It records what is asked of it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


class Opened(HTMLParser):
    """A page as the browser holds it, once it has loaded and any script has run."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.images, self.text = set(), set(), [], ""
        Path("opened.html").write_text(html, encoding="utf-8")
        flags = (
            "--headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom "
            "--disable-component-update --no-proxy-server --user-data-dir=browser"
        )
        no_other_host = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        line = ["chromium", *flags.split(), no_other_host, Path("opened.html").resolve().as_uri()]
        no_bus = dict.fromkeys(["DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"], "disabled:")
        done = subprocess.run(line, env=os.environ | no_bus, capture_output=True, timeout=600)
        assert done.returncode == 0, done.stderr
        self.feed(done.stdout.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)
        self.images += [value for name, value in attributes if name == "src"]

    def handle_data(self, data):
        self.text += data


def hostile(name, server):
    address = f"http://127.0.0.1:{server.server_port}/{name}"
    return (
        f"{name}\"'></title></pre></table><marquee onstart=x><img src={address}>"
        "<script>document.documentElement.setAttribute('ran', 1)</script>&amp;"
    )


def test_the_browser_shows_what_unescaped_text_would_do(command, server):
    page = Opened(f"<p>{hostile('bare', server)}")
    assert {"marquee", "script"} <= page.tags
    assert {"ran", "onstart"} <= page.attributes
    assert "/bare" in server.asked


def test_hostile_text_stays_visible_text(command, server):
    X, y, _ = blobs(120, 3, 12, n_features=2, spread=2)
    texts = {name: hostile(name, server) for name in ("id", "key", "column", "value", "class")}
    classes = ["$5 or $\\bad{", "<marquee>&lt;", texts["class"]]
    frame = pd.DataFrame(X, columns=["$x^$", texts["column"]])
    frame[texts["key"]] = [f"{texts['id']}{at}" for at in range(120)]
    frame["note"] = [f"{texts['value']} \u202e\x1b {'long ' * at}" for at in range(120)]
    frame["kind"] = np.array([*classes, ""])[y]
    table, model = "<marquee onstart=x>&lt;.csv", "<marquee>&gt;.lgz"
    frame.to_csv(table, index=False)
    fit = "fit --label kind --text note --set effort=low --output out.csv --report fit.html"
    assert command(fit, table, "--id", texts["key"], "--model", model)[0] == 0
    assert command("report --output alone.html", model)[0] == 0

    everywhere = [texts["id"], texts["key"], texts["column"], *classes]
    for name, more in {"fit.html": [table, texts["value"]], "alone.html": [model]}.items():
        # The page's own policy would hide a fault in the escaping, so it is switched off.
        html, policy = Path(name).read_text(encoding="utf-8"), "Content-Security-Policy"
        assert f'"{policy}" content="default-src \'none\';' in html
        page = Opened(html.replace(policy, "off"))
        assert [text for text in (*everywhere, *more) if text not in page.text] == []
        assert not {"marquee", "script", "link", "iframe"} & page.tags
        assert not {"ran", "onstart"} & page.attributes
        assert server.asked == []
        drawn = []
        for image in page.images:
            kind, _, content = image.partition(",")
            assert kind == "data:image/svg+xml;base64"
            svg = ElementTree.fromstring(b64decode(content))
            drawn += [element.text for element in svg.iterfind(".//{*}text")]
        assert set(classes[:2]) <= set(drawn)
