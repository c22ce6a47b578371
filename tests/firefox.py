"""Firefox over WebDriver. Playwright drives only its own patched build."""

import os
import shutil
from contextlib import contextmanager

from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService
from selenium.webdriver.support.wait import WebDriverWait

from tests.conftest import ROOT, missing

# WebDriver's selectors stop at a shadow root.
FIND = """
    const [selector, name] = arguments;
    const within = (root) =>
        [...root.querySelectorAll("*")].flatMap((each) => [each, ...(each.shadowRoot ? within(each.shadowRoot) : [])]);
    const nameOf = (each) => each.ariaLabel ?? (each.labels?.[0] ?? each).textContent;
    return document.readyState === "complete" && within(document).findLast(
        (each) => each.matches(selector) && each.checkVisibility() && nameOf(each).trim().startsWith(name));
"""


@contextmanager
def firefox():
    path = os.pathsep.join([str(ROOT / ".tools/geckodriver/bin"), os.environ["PATH"]])
    program, geckodriver = (
        shutil.which("firefox-esr") or shutil.which("firefox"),
        shutil.which("geckodriver", path=path),
    )
    if not (program and geckodriver):
        missing("Firefox and geckodriver on the PATH")
    options = FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    # So that it reaches nothing but the test's own servers.
    options.set_preference("network.dns.disabled", True)
    options.set_preference("network.proxy.type", 0)
    with Firefox(options, FirefoxService(geckodriver)) as driver:
        yield Window(driver)


class Window:
    def __init__(self, driver):
        self.driver = driver
        self.until = WebDriverWait(driver, 60, 0.05, [StaleElementReferenceException]).until

    def find(self, selector, name=""):
        """The last visible element whose label or text starts with the name, once there is one."""
        return self.until(lambda driver: driver.execute_script(FIND, selector, name), f"no {selector} “{name}”")

    def field(self, label):
        return self.find(":is(input, textarea, select):enabled", label)

    def fill(self, label, *keys):
        field = self.field(label)
        field.clear()
        field.send_keys(*keys)

    def press(self, label):
        self.find("button:enabled", label).click()

    def shows(self, text):
        self.find(":not(script)", text)
