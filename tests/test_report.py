"""`report.html`, as a parser and a real browser see it."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

import steelyard as sy
from conftest import ROOT

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script>'
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += " " + " ".join(data.split())


@pytest.fixture
def report(tmp_path, survey, targets):
    survey = (
        survey.replace({"F": MARKUP})
        .rename(columns={"spend": MARKUP})
        .assign(wave=[MARKUP, "b"] * 60)
    )
    targets["sex"] = {MARKUP: 510.4, "M": 490}
    weighted = sy.calibrate(survey, targets=targets, weight="w", by="wave", bounds=(1, 3.3))
    sy.estimate(weighted, mean=MARKUP, proportion="sex", difference="wave").save(tmp_path / "out")
    return tmp_path / "out/report.html"


def test_it_says_what_a_client_asks_with_the_verdict_first(report):
    page = Page(report.read_text(encoding="utf-8"))
    parts = [
        "Targets met: 10 of 10",
        "scaled to agree",
        "rows read",
        "at a bound",
        "before",
        "effective n",
        "before calibration",
        "provenance",
        "sha256",
    ]
    places = [
        page.text.rindex(part)
        if part == "before calibration"
        else page.text.index(part, page.text.index("Survey report"))
        for part in parts
    ]
    assert places == sorted(places)
    assert MARKUP in page.text
    assert not page.tags & {"script", "img", "link", "src", "href"}


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_a_browser_shows_markup_as_text(report, tmp_path):
    flags = (
        "--headless --disable-gpu --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync"
    )
    command = [BROWSER, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    shown = subprocess.run(
        [*command, report.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    assert "<title>Steelyard report</title>" in shown
    assert MARKUP in Page(shown).text
    assert not Page(shown).tags & {"script", "img"}


def test_soft_targets_show_their_misses_and_a_comparison_its_verdict(tmp_path, survey, targets):
    sy.calibrate(survey, method="ridge", targets=targets, weight="w").save(tmp_path)
    text = Page((tmp_path / "report.html").read_text(encoding="utf-8")).text
    assert len(re.findall(r"[+-]\d+\.\d\d%", text)) == 5
    comparison = sy.compare(ROOT / "examples/households.toml", {"compare.replicates": 5})
    comparison.save(tmp_path)
    assert comparison.verdict in Page((tmp_path / "report.html").read_text(encoding="utf-8")).text
