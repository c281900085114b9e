import pytest

from scripts.screenshot_report import NO_BROWSER, find_browser, launch_browser


@pytest.fixture(scope="module")
def browser():
    """Playwright holds the thread's event loop, so it must not outlive the tests that use it."""
    with launch_browser(find_browser() or pytest.skip(NO_BROWSER)) as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a report. The test fails if the page logs anything, throws, or asks for anything but itself."""
    pages, faults = [], []

    def open_page(report, link="", **options):
        page, address = browser.new_page(offline=True, **options), report.as_uri()
        pages.append(page)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith((address, "data:", "blob:")) or faults.append(r.url))
        page.goto(address + link)
        return page

    open_page.faults = faults
    yield open_page
    for page in pages:
        page.close()
    assert faults == []
