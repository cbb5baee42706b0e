"""An analyst's and an engineer's jobs, done in Chromium against a real stack."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from selenium.common.exceptions import WebDriverException
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

from hedgerow_services import Client
from hedgerow_services.errors import NotFoundError
from tests.support.browser import started_browser
from tests.support.processes import eventually
from tests.support.servers import unique_name

_PATIENCE_SECONDS = 120


class Console:
    """Whatever is looked for is waited for."""

    def __init__(self, browser, folder, stack):
        self.browser, self.downloads, self.url = browser, folder / "downloads", f"http://127.0.0.1:{stack.http_port}"
        # An element whose page is being replaced raises errors of several kinds.
        self.until = WebDriverWait(browser, _PATIENCE_SECONDS, 0.05, [WebDriverException]).until

    def open(self, path):
        self.browser.get(self.url + path)

    def find(self, selector):
        """Only once the page's script has run."""
        script = "return document.readyState === 'complete' && document.querySelector(arguments[0])"
        return self.until(lambda browser: browser.execute_script(script, selector))

    def shows(self, text, selector="main"):
        def is_shown(browser):
            assert "Something went wrong" not in browser.title
            return text in browser.find_element(By.CSS_SELECTOR, selector).text

        self.until(is_shown, f"{selector} does not show {text!r}")

    def press(self, words, within="main"):
        path = f".//*[self::a or self::button or self::summary][normalize-space()='{words}']"
        self.until(lambda _: self.find(within).find_element(By.XPATH, path).click() is None)

    def choose(self, name, value):
        self.until(lambda _: Select(self.find(f"[name='{name}']")).select_by_value(value) is None)
        self.until(lambda browser: not browser.find_elements(By.CSS_SELECTOR, "[aria-busy]"))

    def type(self, name, text):
        (field := self.find(f"[name='{name}']")).clear()
        field.send_keys(text)

    def upload(self, path):
        self.find("[type=file]").send_keys(str(path))


@pytest.fixture(scope="module")
def console(stack, tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    with started_browser(folder) as browser:
        yield Console(browser, folder, stack)


@pytest.fixture(autouse=True)
def no_script_fails_and_the_policy_blocks_nothing(console):
    yield
    assert [entry for entry in console.browser.get_log("browser") if entry["source"] != "network"] == []


@pytest.fixture(scope="module")
def api(stack):
    with Client(stack.address) as client:
        yield client


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"customer_id": [f"C{number}" for number in rng.permutation(600)]})
    table = table.assign(fee=rng.gamma(6, 8, 600).round(2), plan=rng.choice(["basic", "<b>it's</b>"], 600))
    left = rng.random(600) < table["fee"] / 200
    return table.assign(left=np.where(left, "yes", "no"), refunded=left)


@pytest.fixture(scope="module")
def file(table, tmp_path_factory):
    table.to_csv(path := tmp_path_factory.mktemp("tables") / "customers.csv", index=False)
    return path


@pytest.fixture
def model(api, file):
    """The name of a model with two versions, of which the first is live."""
    name = unique_name()
    for depth in (1, 3):
        api.train(file, "left", name, algorithm="cart", parameters={"max_depth": depth}, ignore=["refunded"], folds=2)
    return name


def test_a_file_becomes_a_served_model_with_a_report(console, api, file):
    console.open("/train")
    console.upload(file)
    console.shows("600 rows, 5 columns")
    console.shows("<b>it's</b>", "#first-rows")
    console.choose("target", "left")
    console.shows("may leak", "#columns tbody tr:last-child")
    console.shows("left out", "#columns tbody tr:first-child")
    console.choose("use.refunded", "ignore")
    console.type("name", "no spaces")
    console.press("Algorithm")
    console.choose("algorithm", "cart")
    console.choose("search", "grid")
    console.browser.refresh()
    console.press("Start training")
    console.shows("cannot name a model", "#target-choice")
    assert console.find("#name").get_attribute("value") == "no spaces"
    console.type("name", (name := unique_name()) + Keys.ENTER)
    console.shows("Version 1 went live")
    console.shows("best", "#leaderboard")
    record = api.describe(name)
    assert (record.algorithm, [column.name for column in record.columns]) == ("cart", ["fee", "plan"])
    console.press("See the report")
    console.shows("Precision and recall", ".report")
    console.press("Download")
    console.until(lambda _: (console.downloads / f"{name}-1.html").exists())
    assert "Thresholds" in (console.downloads / f"{name}-1.html").read_text()


def test_a_job_shows_its_progress_and_can_be_cancelled(console, api, file):
    parameters = {"n_estimators": 10**6, "max_depth": 1, "learning_rate": 1e-6}
    job = api.train(file, "fee", unique_name(), algorithm="boosting", parameters=parameters, wait=False).job
    try:
        console.open(f"/jobs/{job}")
        console.shows("running", "h1")
        console.press("Cancel the job")
        console.shows("was cancelled")
        assert api.job(job).state == "cancelled"
    finally:
        api.cancel(job)


def test_a_bad_file_gets_the_readers_message_and_can_be_mended_in_the_form(console, tmp_path):
    (tmp_path / "empty.csv").touch()
    (tmp_path / "odd.csv").write_text("size,y\n" + "".join(f"{row}.5,{row % 2}\n" for row in range(200)) + "tbd!,1\n")
    console.open("/train?name=kept")
    console.upload(tmp_path / "empty.csv")
    console.shows("empty.csv is empty")
    console.upload(tmp_path / "odd.csv")
    console.shows("odd.csv: row 202, column 'size'")
    console.type("missing", "tbd!" + Keys.TAB)
    console.shows("201 rows, 2 columns")
    assert console.find("#name").get_attribute("value") == "kept"


def test_a_row_and_a_file_get_the_answers_that_a_program_gets(console, api, model, file, stack):
    console.open(f"/models/{model}/try?version=2")
    console.choose("cell.plan", "<b>it's</b>")
    console.type("cell.fee", "120.5" + Keys.ENTER)
    expected = api.predict(f"{model}@2", {"fee": 120.5, "plan": "<b>it's</b>"})
    console.shows(f"{100 * expected.probabilities.max():.1f}".removesuffix(".0") + "%", "#answer")
    console.browser.refresh()
    console.shows("fee = 120.5", "#reasons")
    assert console.find(".answer").text == expected.predictions[0]
    curl, python = (console.find(f"#call-{tool}").get_attribute("textContent") for tool in ("curl", "Python"))
    environment = stack.environment | {"no_proxy": "*"}
    if shutil.which("curl"):
        reply = json.loads(subprocess.check_output(curl, shell=True, env=environment))
        assert reply["probabilities"] == expected.probabilities.tolist()
    exec(python, program := {})
    assert program["answer"].probabilities.tolist() == expected.probabilities.tolist()

    console.press("What the answers hold")
    console.type("keep", "customer_id")
    console.upload(file)
    console.shows("answered 600 rows")
    console.find("#download").click()
    console.until(lambda _: (console.downloads / "customers-answers.csv").exists())
    api.predict_file(f"{model}@2", file, wanted := console.downloads / "wanted.csv", keep=["customer_id"])
    assert (console.downloads / "customers-answers.csv").read_bytes() == wanted.read_bytes()


def test_each_change_says_what_it_will_do_and_then_does_it(console, api, model):
    def standing():
        [found] = [each for each in api.models() if each.model == model]
        return found.aliases["live"], [(trial.version, trial.share) for trial in found.trials]

    console.open("/")
    console.press(model)
    console.press("Compare", "#versions")
    console.shows("max_depth 1 3")
    console.press("Promote version 2")
    console.press("Canary")
    console.type("percent", "25")
    console.type("reason", "<i>deeper</i>")
    assert standing() == (1, [])
    console.press("Start version 2 as a canary")
    console.shows("<i>deeper</i>", "#history")
    assert standing() == (1, [(2, 0.25)])
    console.press("Promote", "#versions")
    console.press("Shadow")
    console.shows("This ends the present trial")
    console.press("Start version 2 as a shadow")
    console.shows("The shadow has started")
    assert standing() == (1, [(2, None)])
    console.press("End it")
    console.press("End the shadow")
    console.shows("The trial has ended")
    console.press("Promote", "#versions")
    console.press("Promote version 2")
    console.shows("The version was promoted")
    assert standing() == (2, [])
    console.press("Roll back")
    console.press("Roll back to version 1")
    console.press("Delete", "#versions")
    console.press("Delete version 2")
    console.shows("The version was deleted")
    assert standing() == (1, [])
    console.press("Delete this model")
    console.shows("Version 1 is live")
    console.type("confirmation", model + Keys.ENTER)
    console.shows("The model was deleted")
    with pytest.raises(NotFoundError):
        api.describe(model)


def test_traffic_drift_and_evaluations_can_be_watched_even_on_a_phone(console, api, model, table, tmp_path):
    api.predict(model, table.assign(fee=100 * table["fee"]))
    api.annotate(model, note="<b>first</b>")
    eventually(lambda: api.drift(model).rows)
    console.open(f"/models/{model}/watch")
    console.shows("1 call ", "#traffic")
    console.shows("fee moved", "#drift")
    table.assign(fee=table["fee"] + 0.001).to_csv(tmp_path / "later.csv", index=False)
    console.type("by", "plan")
    console.upload(tmp_path / "later.csv")
    console.shows("<b>it's</b>", "#evaluations")
    assert [(each.source, each.rows) for each in api.evaluations(model)] == [("later.csv", 600)]

    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    console.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    shown = {"/": "1 column drifted", "/watch": "1 alive", "/train": model, f"/models/{model}": "Version 2"}
    shown |= {f"/models/{model}/{page}": model for page in ("watch", "compare", "try?cell.fee=1")}
    for path, text in (shown | {f"/models/{model}/versions/1?wait": "<b>first</b>"}).items():
        console.open(path)
        console.shows(text)
        assert console.browser.execute_script("return document.documentElement.scrollWidth <= innerWidth"), path
    console.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
