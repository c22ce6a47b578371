import gzip
import json
import re
import shlex
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.parts import SEND, part, text

ROOT = Path(__file__).parents[2]


def test_the_renderer_and_its_styles_fit_in_40_kb(stage, server, static):
    stage.show(SEND)
    files = [static / path[1:] for path in dict(server.requests)]
    served = [file for file in files if file.is_file()]
    assert {"element.js", "theme.css", "utilities.css"} <= {file.name for file in served}
    assert sum(len(gzip.compress(file.read_bytes(), 6)) for file in served) <= 40_000


def test_the_utilities_are_built_from_their_list(node, tmp_path):
    *command, committed = shlex.split(json.loads((ROOT / "package.json").read_text())["scripts"]["utilities"])
    subprocess.run([*command, tmp_path / "built.css"], cwd=ROOT, env=node, check=True, capture_output=True)
    assert (tmp_path / "built.css").read_text() == (ROOT / committed).read_text(), "Run `npm run utilities`."


def test_utilities_win_over_a_component_s_own_style(stage):
    stage.show(part("a", "Column", gap=1, className="gap-6 border-2 shadow-md"), part("b", "Card", className="p-0"))
    expect(stage["a"]).to_have_css("gap", "24px")
    expect(stage["a"]).to_have_css("border-top", re.compile("2px solid"))
    expect(stage["a"]).not_to_have_css("box-shadow", "none")
    expect(stage["b"]).to_have_css("padding", "0px")


def test_a_host_can_force_the_colour_scheme(stage, page):
    stage.show(text("a", className="bg-white"))
    expect(stage["a"]).to_have_css("background-color", "rgb(255, 255, 255)")
    page.evaluate("document.documentElement.style.colorScheme = 'dark'")
    expect(stage["a"]).to_have_css("background-color", "rgb(23, 23, 27)")
    expect(stage["a"]).to_have_css("color", "rgb(237, 237, 240)")


def test_nothing_paints_outside_the_surface(stage, page):
    below = {"x": 0, "y": 400, "width": 1280, "height": 300}
    empty = page.screenshot(clip=below)
    stage.show(text("a", "line\n" * 50, className="h-4 fixed inset-0"), part("modal", "Modal"))
    assert page.screenshot(clip=below) == empty
