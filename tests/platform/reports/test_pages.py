"""Every kind of page, in a browser. `opened` also checks errors, requests and both widths."""

import dataclasses
from pathlib import Path

import pytest

from raycipe.formats.results import Failure
from raycipe.inference.output import OutputFolder
from raycipe.reports import archive
from raycipe.reports.comparison import comparison_page
from raycipe.reports.evaluations import stored_evaluations
from raycipe.reports.page import write_page
from raycipe.reports.report import report
from raycipe.reports.trained import Trained, all_versions
from raycipe.runs.run import Run
from raycipe.storage.location import locate
from tests.support.browser import opened
from tests.support.footage import scenes, write_video
from tests.support.reporting import MARKUP, jpeg, new_archive, video_result, write_sweep


@pytest.fixture
def out(tmp_path):
    return tmp_path / "page.html"


def chart_titles(page):
    return page.locator("figure:has(svg) h3").all_inner_texts()


def assert_markup_is_text(page, within):
    assert MARKUP in page.locator(within).first.text_content()
    assert page.locator("#made, img[src='x']").count() == 0


def test_a_run(store, browser, out):
    with opened(browser, report("seed-0", out, store=store)) as page:
        expected = {"total", "pred", "rec", "aux", "kl", "beta", "Learning rate", "Records a second", "BLEU-4"}
        assert expected <= set(chart_titles(page))
        assert "Floor: last step again" in page.locator("figure", has_text="CIDEr-D").first.inner_text()
        assert_markup_is_text(page, "summary b")
        assert_markup_is_text(page, ".steps li")


def test_svpc_has_its_four_analyses(store, browser, out, monkeypatch):
    monkeypatch.setattr("raycipe.analysis.states.SELECTED", 0.1)  # a toy simulator is seldom surer than a half
    with opened(browser, report("vivt", out, store=store)) as page:
        assert {"lambda", "temperature", "resimulated_actions", "Raw and changed"} <= set(chart_titles(page))
        assert page.locator("li .chip.right, li .chip.missed").count() > 20, "every label is shown, selected or not"
        assert page.locator("th", has_text="Hit rate").count() == 1
        retrieval = page.locator("section", has_text="Each sentence ranks")
        assert retrieval.locator("td:first-child").all_inner_texts() == ["true sentences", "vivt", "chance"]
        assert "last step again" not in page.content() and "Left out" not in page.content()


def test_a_comparison_shows_markup_in_a_name_as_text(store, browser, out):
    report(["seed-0", "seed-1"], out.with_suffix(".md"), data="made", meteor=False, store=store)
    models = [Trained.of_run(Run.named(f"seed-{seed}", store), store, all_versions(store)) for seed in (0, 1)]
    models = [dataclasses.replace(model, name=name) for model, name in zip(models, [MARKUP, "$x^{$<b>"], strict=True)]
    write_page(comparison_page(models, stored_evaluations(models, store)), locate(out))
    with opened(browser, out) as page:
        assert_markup_is_text(page, "h1")
        assert_markup_is_text(page, "td")
        assert "$x^{$<b>" in page.locator("svg text").all_text_contents()
        assert " to " in page.locator("td small").first.inner_text()


def test_a_sweep(store, browser, out):
    folder = write_sweep(store, "search", ["complete"] * 40 + ["pruned", "diverged", "failed", "running"])
    best = min(folder.trials()[:40], key=lambda trial: trial.params["model.beta"])
    with opened(browser, report("search", out, store=store)) as page:
        assert {"History", "Importances", "Parallel coordinates"} <= set(chart_titles(page))
        assert page.locator("figure", has_text="Importances").locator("text").first.text_content() == "beta"
        trials = page.locator("table").first.locator("td:first-child").all_inner_texts()
        assert len(trials) == 44 and trials[0] == str(best.id) and trials[40] == "40"
        assert_markup_is_text(page, ".table:has-text('What went wrong')")


def test_an_archive(browser, out, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "THUMBNAILS", 2)
    folder = new_archive(tmp_path / "results")
    folder.save(video_result(f"a{MARKUP}", [MARKUP, "fry", "stir"], [MARKUP]), dict.fromkeys(range(3), jpeg()))
    folder.save(video_result("Crêpes (1).mp4", ["crack the eggs", "Whisk the milk"], ["flip it"]), {})
    folder.save(video_result("latin-\udce9" + "x" * 200, []), {})
    folder.save_failure(Failure(path=f"\udce9{MARKUP}", reason="it has no video stream"))
    with opened(browser, report(folder.root, out)) as page:
        for place in ".video b", ".caption", ".next", "td":
            assert_markup_is_text(page, place)
        assert page.locator(".step img").evaluate_all("all => all.map(each => each.naturalWidth)") == [192, 192]

        page.fill("#query", "whisk CRÊPES (")
        assert page.inner_text("#count") == "1 of 3 videos"
        assert page.locator(".timeline .match").all_inner_texts() == ["2"]
        page.click(".timeline .match")
        assert page.inner_text(".picked mark") == "Whisk" and "0:10 to 0:18" in page.inner_text(".picked")
        page.fill("#query", "flip")
        assert page.locator(".video").count() == 0
        page.check("#everything")
        assert page.locator(".video").count() == 1
        page.fill("#query", "")


def test_a_step_plays_its_stretch_of_a_local_video(browser, out, tmp_path):
    video = write_video(tmp_path / "tea #1.webm", scenes(20, rate=2), rate=2)
    folder = new_archive(tmp_path / "results")
    folder.save(video_result(video.name, ["boil", "pour"]).model_copy(update={"path": str(video)}), {})
    with browser.new_page() as page:
        page.goto(Path(report(folder.root, out)).as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        page.locator(".play").nth(1).click()
        page.locator("video.player").evaluate("it => it.readyState >= 2 || new Promise(go => it.onloadeddata = go)")
        assert 10 <= page.locator("video.player").evaluate("player => player.currentTime") < 19
        assert page.get_attribute("video.player", "src").endswith("#t=10,18")


def test_ten_thousand_videos_are_searched_but_not_all_drawn(browser, out, tmp_path, monkeypatch):
    results = (video_result(f"{n:05}.mp4", [f"step {step} of dish{n}." for step in range(8)]) for n in range(10_000))
    monkeypatch.setattr(OutputFolder, "results", lambda self: results)
    with opened(browser, report(new_archive(tmp_path / "results").root, out)) as page:
        assert page.inner_text("#count") == "10,000 videos"
        assert page.locator("*").count() < 1000 and out.stat().st_size < 12e6
        page.click("#more")
        assert page.locator(".video").count() == 50
        page.fill("#query", "dish9876.")
        assert page.locator(".video b").all_inner_texts() == ["09876.mp4"]
