"""Makes the README's picture from the report that `grace demo` writes. It needs Chromium or Chrome."""

import argparse
import io
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image
from playwright.sync_api import Browser, sync_playwright

DEFAULT_OUTPUT = Path(__file__).parents[1] / "docs" / "images" / "report.png"
NO_BROWSER = "needs Chromium or Chrome on PATH; `make browser` installs Debian's"

_BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
_BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


def find_browser() -> str | None:
    return next(filter(None, map(shutil.which, _BROWSER_NAMES)), None)


@contextmanager
def launch_browser(executable: str) -> Iterator[Browser]:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=_BROWSER_FLAGS) as browser,
    ):
        yield browser


def save_screenshot(browser: Browser, report: Path, out: Path, question: int = 1) -> None:
    """The top of the page with one question open."""
    with browser.new_page(viewport={"width": 1200, "height": 1000}, color_scheme="light") as page:
        page.goto(report.resolve().as_uri())
        page.locator("#list button").nth(question - 1).dispatch_event("click")
        image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    out.parent.mkdir(parents=True, exist_ok=True)
    image.save(out, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", nargs="?", type=Path, default=Path("runs/demo/report.html"))
    parser.add_argument("--question", type=int, default=1, help="Which to open, counted from 1.")
    parser.add_argument("--out", type=Path, default=DEFAULT_OUTPUT)
    arguments = parser.parse_args()
    if not arguments.report.is_file():
        sys.exit(f"{arguments.report} is missing. Run `grace demo` first.")
    with launch_browser(find_browser() or sys.exit(f"This script {NO_BROWSER}.")) as browser:
        save_screenshot(browser, arguments.report, arguments.out, arguments.question)


if __name__ == "__main__":
    main()
