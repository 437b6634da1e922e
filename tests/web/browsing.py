"""Using the page as a person does. With PAGE_SCREENSHOTS naming a folder, `shoot` leaves pictures there."""

import os

REFRESH = "import('./static/store.js').then((module) => module.refresh())"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}
OFF_SCREEN = """[...document.querySelectorAll("td, button, .badge")]
  .filter((one) => one.checkVisibility() && one.getBoundingClientRect().right > innerWidth)
  .map((one) => one.textContent)"""


def sees(page, region, text):
    page.locator(region).filter(has_text=text).first.wait_for()


def press(page, name, within="body"):
    page.locator(within).get_by_role("button", name=name, exact=True).click()


def shoot(page, name):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    if folder := os.environ.get("PAGE_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)


def focused(page):
    return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")


def shoot_both(page, name):
    """Nothing may be off a phone's screen."""
    shoot(page, name)
    page.set_viewport_size(PHONE)
    assert page.evaluate(OFF_SCREEN) == []
    shoot(page, f"{name}-phone")
    page.set_viewport_size(DESKTOP)
