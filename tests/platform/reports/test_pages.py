"""Every kind of page, in a browser. `opened` also checks errors, requests and both widths."""

import dataclasses
from pathlib import Path

import pytest
from playwright.sync_api import expect

from raycipe.evaluation.evaluate import evaluate
from raycipe.evaluation.floors import RANDOM, READ_OUT, REPEAT
from raycipe.formats.results import Failure
from raycipe.inference.output import OutputFolder
from raycipe.reports import archive
from raycipe.reports.charts import GREY
from raycipe.reports.comparison import comparison_page
from raycipe.reports.curves import validation_section
from raycipe.reports.evaluations import stored_evaluations
from raycipe.reports.page import Page, write_page
from raycipe.reports.report import report
from raycipe.reports.tables import fair_floors
from raycipe.reports.trained import Trained, all_versions
from raycipe.runs.run import Run
from raycipe.storage.location import locate
from raycipe.storage.store import open_store
from raycipe.sweeps.records import FULL
from tests.support.browser import PHONE, opened
from tests.support.footage import scenes, write_video
from tests.support.reporting import MARKUP, QUICK, jpeg, new_archive, video_result, write_sweep

# For each number that shows after a scroll, how far it starts to the right of the pinned column.
NUMBERS_SHOWN = """async (box, left) => {
    box.scrollLeft = left;
    await new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)));
    const edge = box.querySelector("td").getBoundingClientRect().right, text = new Range();
    return [...box.querySelectorAll("td.number")].filter(cell => cell.checkVisibility({opacityProperty: true}))
        .flatMap(cell => (text.selectNodeContents(cell), [...text.getClientRects()]))
        .filter(place => place.right > edge).map(place => place.left - edge);
}"""


@pytest.fixture
def out(tmp_path):
    return tmp_path / "page.html"


def chart_titles(page):
    return page.locator("figure:has(svg) h3").all_inner_texts()


def trained(store, run, **changes):
    return dataclasses.replace(Trained.of_run(Run.named(run, store), store, all_versions(store)), **changes)


def written(page, out):
    write_page(page, locate(out))
    return out


def legend(figure):
    return dict(
        figure.locator(".legend li").evaluate_all("all => all.map(li => [li.innerText, li.firstChild.style.color])")
    )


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
        assert "On the val split of made." in page.locator("section", has_text="What the simulator gives").inner_text()
        selections = page.locator("details:has(.chip) li > div").all_text_contents()
        assert "Ingredientsnone" in ("".join(text.split()) for text in selections)
        assert not {"Ingredients", "Actions"} & {text.strip() for text in selections}
        assert "last step again" not in page.content() and "Left out" not in page.content()


def test_a_comparison_shows_markup_in_a_name_as_text(store, browser, out):
    report(["seed-0", "seed-1"], out.with_suffix(".md"), data="made", meteor=False, store=store)
    models = [trained(store, "seed-0", name=MARKUP), trained(store, "seed-1", name="$x^{$<b>")]
    with opened(browser, written(comparison_page(models, stored_evaluations(models, store)), out)) as page:
        assert_markup_is_text(page, "h1")
        assert_markup_is_text(page, "td")
        assert "$x^{$<b>" in page.locator("svg text").all_text_contents()
        assert " to " in page.locator("td small").first.inner_text()


def test_a_next_step_model_and_a_captioner_stand_apart(store, browser, out):
    models = [trained(store, "seed-0", name="text"), trained(store, "seed-1"), trained(store, "vivt")]
    models[1].config["model"]["max_words"] += 1
    with opened(browser, written(comparison_page(models, []), out)) as page:
        assert page.inner_text("h1") == '"text", "seed-1" and "vivt"'
        assert 'is stored for "text", ' in page.inner_text("header") and "Do not compare" in page.inner_text("header")
        for protocol, runs in {"step": ["text", "seed-1"], "paragraph": ["vivt"]}.items():
            section = page.locator("section", has_text=f"BLEU-4, {protocol} protocol")
            assert all(title.endswith(f"{protocol} protocol") for title in chart_titles(section))
            assert list(legend(section.locator("figure").first)) == runs
        settings = page.locator(".table", has_text="model.max_words")
        assert [text.strip() for text in settings.locator("th").all_inner_texts()] == ["Setting", '"text"', '"seed-1"']


def test_intervals_seed_means_and_differences_on_a_phone(copy, browser, out):
    paired = evaluate("gepsan:1", "made", against="gepsan:2", store=copy, **QUICK)
    alone = paired.model_copy(update={"comparison": None})
    other = alone.model_copy(update={"model": "gepsan:2", "metrics": paired.comparison.metrics})
    models = [trained(copy, "seed-0"), trained(copy, "seed-1")]
    with opened(browser, written(comparison_page(models, [paired, alone, other]), out)) as page:
        page.set_viewport_size(PHONE)
        for title, system in ("means over seeds", "seed-0, seed-1"), ("differences", "seed-0 minus seed-1"):
            table = page.locator(".table", has_text=title)
            assert system in table.inner_text() and " to " in table.locator(".number small").first.inner_text()
        for box in page.locator(".scroll").first, page.locator(".table:has-text('Published') .scroll"):
            for left in 15, 40, 65, 90, 9999:
                shown = box.evaluate(NUMBERS_SHOWN, left)
                assert shown and min(shown) >= 0, "a number is partly under the pinned column"
        pinned = box.locator("td").first
        assert "Setting: recipe1m text" in pinned.inner_text() and pinned.bounding_box()["x"] > 0
        assert pinned.evaluate("cell => getComputedStyle(cell).boxShadow") != "none"


def test_zeros_are_flat_and_a_floor_keeps_its_colour(store, browser, out, monkeypatch):
    floors = {floor: {"bleu4": 1e-12} for floor in (RANDOM, REPEAT, READ_OUT)}
    monkeypatch.setattr(Trained, "floors", property(lambda self: fair_floors(floors, self.protocol)))
    sections = [
        validation_section(trained(store, name, step=2, metrics={"bleu4": 7e-6}), {"bleu4": ([1, 2], [1e-9, 7e-6])})
        for name in ("seed-0", "vivt")
    ]
    with opened(browser, written(Page("Run", "zeros", {}, sections), out)) as page:
        assert "1" in page.locator("svg text").all_text_contents()
        assert not any("e-" in text for text in page.locator("svg text").all_text_contents())
        next_step, captioner = map(legend, page.locator("figure").all())
        assert "Chosen checkpoint" in captioner and captioner.items() < next_step.items()
        assert len(set(next_step.values())) == len(next_step) == 5


def test_trials_that_end_at_one_place_all_show(browser, out, tmp_path):
    folder = write_sweep(store := open_store(tmp_path), "ties", ["complete", "pruned", "pruned", "running", "failed"])
    for trial in folder.trials()[:4]:
        reached = {"complete": [200, FULL], "pruned": [200], "running": [200, 600]}[trial.status]
        folder.save(trial.model_copy(update={"reports": {progress: 7e-9 * progress for progress in reached}}))
    folder.save(folder.trials()[0].model_copy(update={"repeat": 1, "status": "running", "reports": {}}))
    with opened(browser, report("ties", out, store=store)) as page:
        figure = page.locator("figure", has_text="Where trials were pruned")
        assert list(legend(figure)) == ["best", "pruned", "running"]
        assert {"1, 2", "3"} <= set(figure.locator("text").all_text_contents())
        marks = figure.locator(f"use[style*='fill: {GREY}']").evaluate_all(
            "all => all.map(each => each.x.baseVal.value)"
        )
        assert len(marks) == 2 and abs(marks[0] - marks[1]) > 4
        assert not any("e-0" in text or "1e" in text for text in page.locator("svg text").all_text_contents())
        assert "stopped" not in page.inner_text("main") and "Every trial scores 0.00" in page.inner_text("header")
        assert ", running" in page.locator(".table", has_text="Finalists").inner_text()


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
        assert page.inner_text("#no-match") == 'No match. Tick "next steps and speech too" to find 1 video.'
        page.check("#everything")
        assert page.locator(".video").count() == 1
        page.fill("#query", "")


def test_searching_an_archive(browser, out, tmp_path):
    folder = new_archive(tmp_path / "results")
    captions = {
        "a": ["boil the pieces in foil", "add corn", "kernels pop"],
        "b": ["oil the pie dish", "add onions and Corn kernels"],
        "c": ["slice a jalapeño", "stir-fry it", "加入豆腐", ""],
    }
    for name, own in captions.items():
        result = video_result(name, own)
        result.steps[0].transcript = f"grandma's {MARKUP}" if name == "c" else None
        folder.save(result, {})
    with opened(browser, report(folder.root, out)) as page:
        for query, (names, marks) in {
            "oil": ("b", ["oil"]),
            "pie ": ("ab", ["pieces"]),
            "guessed": ("", []),
            "corn, onion": ("b", ["onions", "Corn"]),
            '"corn kernels"': ("b", ["Corn kernels"]),
            "“corn kernels” dish": ("b", ["dish", "Corn kernels"]),
            "JALAPENO": ("c", ["jalapeño"]),
            "stir fry": ("c", ["stir", "fry"]),
            "豆腐": ("c", ["豆腐"]),
            "?": ("abc", []),
        }.items():
            page.fill("#query", query)
            assert page.locator(".video b").all_inner_texts() == list(names), query
            assert page.locator(".caption mark").all_inner_texts() == marks, query
            assert page.is_visible("#no-match") == (not names)

        page.fill("#query", "grandma's")
        page.check("#everything")
        page.goto("data:text/html,another page")
        page.go_back()
        expect(page.locator("#count")).to_have_text("1 of 3 videos")
        assert_markup_is_text(page, "small:has-text('Heard')")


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
        page.press("#more", "Enter")
        assert page.locator(".video").count() == 50
        assert page.inner_text(":focus b") == "00025.mp4"
        expect(page.locator(":focus")).to_be_in_viewport()
        page.fill("#query", "dish9876.")
        assert page.locator(".video b").all_inner_texts() == ["09876.mp4"]
