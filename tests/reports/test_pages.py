"""Reports of every kind of run open in a browser. SCREENSHOTS names a folder for pictures."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import keras_a3c
from keras_a3c.cli.main import main
from tests.games import TIC_TAC_TOE
from tests.lab import Lab
from tests.offline.plants import timid
from tests.reports.tasks import MARKUP

VALVE, RULE = "tests.reports.tasks:Valve", "tests.reports.tasks:half_open"
USUAL = ["Learning", "Scores", "Single episodes", "What the actions depend on", "How to repeat it"]
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="it needs chromium on the PATH"),
]


def opened(name):
    """Returns the page's text and headings, having checked it as a laptop and a phone show it."""
    faults, url = [], Path("report.html").absolute().as_uri()
    with sync_playwright() as playwright:
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=arguments
        )
        page = browser.new_page()
        for event in ("pageerror", "dialog", "requestfailed"):
            page.on(event, lambda fault: faults.append(fault))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on(
            "request", lambda x: x.url == url or x.url.startswith("data:") or faults.append(x.url)
        )
        for width in (1100, 375):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(url)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            if folder := os.environ.get("SCREENSHOTS"):
                page.screenshot(path=f"{folder}/{name}-{width}.png", full_page=True)
        for video in page.locator("video").all():
            assert video.evaluate("video => video.play().then(() => video.duration)") > 0
        assert page.locator("script, img:not(.poster)").count() == 0
        shown = page.inner_text("body"), page.locator("h2").all_inner_texts()
        browser.close()
    assert not faults and Path("report.html").stat().st_size < 2e6
    return shown


def report(name, *flags, **settings):
    keras_a3c.train(run_dir=name, stats_interval=1000, num_runners=1, **settings)
    assert main(["report", name, "--episodes=12", *flags]) == 0
    return opened(name)


def test_a_plain_run():
    text, headings = report("pole", env_id="CartPole-v1", num_timesteps=12_000)
    assert headings == USUAL and "the policy clearly beats random play" in text
    assert "steps from the typical episode's seed" in text


def test_a_run_against_a_rule_under_a_limit_whose_names_are_markup():
    settings = {"baseline": RULE, "constraints": {MARKUP: 0.7}, "env_kwargs": {"note": "<b>x</b>"}}
    sweep = '--sweep={"gear": [0.5, 1, 3]}'
    text, headings = report("<i>valve", sweep, env_id=VALVE, num_timesteps=20_000, **settings)
    assert set(headings) == {*USUAL, "Limits and other numbers", "When gear changes"}
    assert (
        text.startswith("<i>valve")
        and f"the policy clearly beats {RULE}" in text
        and MARKUP in text
    )
    assert "It is clearly worse where gear is 3." in text
    # The policy has learned to read this input alone.
    assert text.split("The inputs of the policy.")[1].split("observation_")[1].startswith("2")


def test_an_environment_whose_name_is_markup():
    name = "<img src=x>"
    Path("named.py").write_text(
        f"from tests.reports.tasks import Valve\nglobals()[{name!r}] = Valve"
    )
    keras_a3c.report(Lab(f"named:{name}").save("run"), episodes=2, checkpoint="latest")
    assert f"A policy for named:{name}" in opened("markup")[0]


def test_a_game():
    text, headings = report("game", env_id=TIC_TAC_TOE, num_timesteps=10_000)
    assert headings == USUAL and "in seat 2 it won" in text


def test_a_team():
    text, headings = report("crew", env_id="tests.roles.teams:Crew", num_timesteps=10_000)
    assert headings == USUAL and "By role: picker" in text and "The inputs of driver" in text
    assert "picker_colour" not in text.split("The inputs of driver")[1].split("The inputs of")[0]


def test_roles_that_compete():
    text, headings = report("hunt", env_id="tests.roles.teams:Hunt", num_timesteps=10_000)
    assert headings == USUAL and "the policy as hunter" in text and "The score as hare" in text


def test_a_run_from_a_log():
    keras_a3c.evaluate(
        timid(0.5), env_id="tests.offline.plants:Cart", episodes=50, record="log.csv"
    )
    text, headings = report("log", imitate="log.csv", num_timesteps=500)
    assert headings == ["An estimate, and not a score", "How to repeat it"]
    assert "Estimated return of an episode" in text and "95% interval" not in text


def test_a_thousand_inputs_and_a_long_episode_stay_readable():
    run = Lab(VALVE, env_kwargs={"inputs": 1000, "length": 1000}, envs_per_runner=2).save("run")
    keras_a3c.report(run, episodes=2, checkpoint="latest", baseline=RULE)
    text, _ = opened("large")
    assert "None of the other" in text and text.count("observation_") < 25
