"""Debian's Chromium, driven by Selenium."""

import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver

FLAGS = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-sync"]
FLAGS += ["host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]  # despite those, it calls its makers' services


@contextmanager
def started_browser(folder):
    """Its profile is in the folder, and what it downloads goes to `folder / "downloads"`."""
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    options.add_experimental_option("prefs", {"download.default_directory": str(folder / "downloads")})
    flags = [*FLAGS, "disable-component-update", "no-proxy-server", f"user-data-dir={folder / 'profile'}"]
    for flag in [*flags, "window-size=1366,900", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium
