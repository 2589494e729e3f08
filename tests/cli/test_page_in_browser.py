"""The page of `inspect --html`, as a browser builds it."""

import shutil
import subprocess
from html.parser import HTMLParser

import pytest

import hingejax
from tests.commands import run
from tests.table_cases import patients

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--headless",
    "--dump-dom",
    "--no-sandbox",  # which cannot start as root, or in most containers
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Document(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], set()
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.add(text)


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium or chromium-browser on PATH")
def test_a_browser_shows_the_page_and_keeps_users_text_as_text(tmp_path):
    target, number = "</title><script>alert(1)</script>", '"><img src=x onerror=alert(2)>'
    city, ill = "</td><script>alert(3)</script>", "<script>alert(4)</script>"
    rows = [
        {
            number: row["age"],
            "c": row["city"].replace("Oslo", city),
            target: ill if row["outcome"] == "ill" else "<b>well",
        }
        for row in patients(60)
    ]
    model, page = tmp_path / "m", tmp_path / "m.html"
    hingejax.train(rows, label=target, positive=ill, loss="log", penalty="l2").save(model)
    assert run("inspect", model=model, html=page).status == 0
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)
    assert done.returncode == 0, done.stderr
    document = Document(done.stdout)
    assert {"Held-out figures", "Calibration", "Effects", "Certificate"} <= document.texts
    assert {f"A model of {target}", number, f"c={city}", ill} <= document.texts
    assert {"script", "b"}.isdisjoint(tag for tag, _ in document.tags)
    images = [attributes for tag, attributes in document.tags if tag == "img"]
    assert [image["alt"] for image in images][1:] == [f"The effect of {number}"]
    assert all(set(image) == {"alt", "src"} and image["src"][:5] == "data:" for image in images)
