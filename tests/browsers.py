"""Headless browsers that reach nothing beyond this machine."""

import os
import shutil
import sysconfig

import pytest
from selenium import webdriver

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--window-size=1300,1000"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--force-prefers-reduced-motion",
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",  # loopback only
]
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,  # no DNS over HTTPS either
    "dom.push.connection.enabled": False,
    "browser.download.folderList": 2,  # the folder below
    "browser.download.alwaysOpenPanel": False,
    "ui.prefersReducedMotion": 1,
}


def programs(*names):
    """On the PATH, or beside Python, where .ci/run puts geckodriver."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    found = [shutil.which(name, path=path) for name in names]
    return found if all(found) else pytest.skip(f"needs {' and '.join(names)}")


def chromium(downloads):
    """It logs its warnings and its requests."""
    options = webdriver.ChromeOptions()
    options.binary_location, driver = programs("chromium", "chromedriver")
    for flag in FLAGS:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING", "performance": "ALL"})
    allowed = {"profile.default_content_setting_values.automatic_downloads": 1}
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)} | allowed)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def firefox(downloads):
    options = webdriver.FirefoxOptions()
    options.binary_location, driver = programs("firefox-esr", "geckodriver")
    for flag in ("--headless", "--width=1300", "--height=1000"):
        options.add_argument(flag)
    for name, value in (FIREFOX_PREFERENCES | {"browser.download.dir": str(downloads)}).items():
        options.set_preference(name, value)
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("downloads")) as browser:
        yield browser
