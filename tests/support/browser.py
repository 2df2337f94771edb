"""Headless Chromium, for pages on disk."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
_QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"

# Text in a chart is scaled with the chart.
_SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("body *")]
    .filter(each => each.checkVisibility() && [...each.childNodes].some(n => n.nodeType === 3 && n.data.trim()))
    .map(each => parseFloat(getComputedStyle(each).fontSize) * (each.ownerSVGElement?.getScreenCTM().a ?? 1)))"""
_CUT_OFF_LABELS = """() => [...document.querySelectorAll("svg text")].filter(text => {
    const own = text.getBoundingClientRect(), card = text.closest(".card").getBoundingClientRect();
    return own.width > 0 && (own.left < card.left || own.right > card.right);
}).map(text => text.textContent)"""


@contextmanager
def chromium():
    """Skips the test where it is not installed."""
    program = shutil.which("chromium")
    if program is None:
        pytest.skip("needs `chromium` on PATH; .ci/run installs it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET.split())


@contextmanager
def opened(browser, file):
    """Afterwards, the page must have logged no error, asked for nothing, and be readable at both widths."""
    address, faults = Path(file).as_uri(), []
    with browser.new_page(viewport=LAPTOP) as page:
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda ask: ask.url.startswith((address, "data:")) or faults.append(f"asked for {ask.url}"))
        page.goto(address)
        yield page
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for size in LAPTOP, PHONE:
            page.set_viewport_size(size)
            assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
            assert page.evaluate(_SMALLEST_TEXT) >= 9
            assert page.evaluate(_CUT_OFF_LABELS) == []
    assert faults == []
