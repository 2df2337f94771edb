import csv
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from raycipe.data.dataset import Dataset
from raycipe.evaluation.evaluate import evaluate
from raycipe.formats.results import Failure
from raycipe.reports.curves import latent_warnings
from raycipe.reports.evaluations import comparable_groups
from raycipe.reports.exports import as_csv, as_latex, as_markdown
from raycipe.reports.report import report
from raycipe.reports.tables import Score, Table, with_best_marked
from raycipe.reports.trained import Trained
from raycipe.runs.run import Run
from raycipe.storage.location import locate
from raycipe.storage.store import open_store
from raycipe.sweeps.records import FULL, SweepFolder, SweepRecord, Trial
from tests.support.commands import run, run_json
from tests.support.datasets import prepare_files
from tests.support.real_data import ROOT
from tests.support.reporting import MARKUP, QUICK, new_archive, video_result, write_sweep
from tests.support.training import train_tiny
from tests.support.video_files import write


def text_of(names, store, suffix="html", **options):
    return locate(report(names, store.root / f"report.{suffix}", store=store, **options)).read_bytes().decode()


def sheet(text):
    return list(csv.DictReader(text.splitlines(keepends=True)))


def test_a_comparison_has_the_stored_scores_and_the_papers_rows(copy):
    stored = evaluate("gepsan:1", "made", against="gepsan:2", store=copy, **QUICK)
    rows = sheet(text_of(["seed-0", "gepsan:2", "vivt", "diverged"], copy, "csv", data="made", meteor=False))
    assert len(copy.names("evaluation")) == 3

    first, second = (next(row for row in rows if row["system"] == name) for name in ("seed-0", "gepsan:2"))
    assert [float(first[f"cider{end}"]) for end in ("", "_low", "_high")] == [
        stored.metrics["cider"],
        *stored.intervals["cider"],
    ]
    by_system = {row["system"]: row for row in reversed(rows)}
    assert first["table"] == second["table"] != by_system["vivt"]["table"]
    assert float(by_system["seed-0, gepsan:2"]["cider"]) == pytest.approx(
        (float(first["cider"]) + float(second["cider"])) / 2
    )
    assert float(by_system["seed-0 minus gepsan:2"]["cider"]) == stored.comparison.differences["cider"].value
    assert (by_system["VIVT"]["cider"], by_system["gepsan"]["bleu4"]) == ("77.3", "7.5")
    assert by_system["VIVT"]["table"].startswith("Published")


def test_only_like_evaluations_share_a_table(copy):
    plain = evaluate("gepsan:1", "made", store=copy, **QUICK)

    def other(split="test", **settings):
        return plain.model_copy(update={"model": "gepsan:2", "split": split, "settings": plain.settings | settings})

    assert len(comparable_groups([plain, other(seed=1, beam=3, streams=["speech"], ranked=True)])) == 1
    for unlike in [
        other("val"),
        other(dataset_fingerprint="another"),
        other(limit=3),
        other(only_step=2),
        other(observed=True),
        other(shuffle_ingredients=True),
        other(reference_sentences="vocabulary"),
        other(verb_list={"source": "verbs", "sha256": "another"}),
    ]:
        assert len(comparable_groups([plain, unlike])) == 2
    assert len(comparable_groups([other(limit=3), other(limit=3, seed=1)])) == 2


def test_data_with_two_annotators_is_evaluated_only_once(copy, tmp_path):
    for name, sentence in ("val_1.json", "peel two onions"), ("val_2.json", "skin the shallots"):
        write(tmp_path / "twice" / name, {"a": {"timestamps": [[0, 10]], "sentences": [sentence]}})
    data = prepare_files(copy, tmp_path / "twice").name
    for _ in range(2):
        text_of("gepsan:1", copy, "md", data=data, split="val", meteor=False)
    assert len(copy.names("evaluation")) == 1


def test_a_collapsed_latent_is_judged_by_the_end_of_the_run(store):
    trained = Trained.of_run(Run.named("seed-0", store), store, [])

    def warnings(kl):
        return list(latent_warnings(trained, {"loss/kl": (range(len(kl)), kl)}))

    assert warnings([0.001] * 80 + [3.0] * 20) == []
    assert "collapsed: KL is 0.003" in warnings([3.0] * 80 + [0.003] * 20)[0]
    trained.metrics["distinct_candidates"] = 20.1
    assert "nearly always one sentence" in warnings([3.0] * 100)[0]


def test_runs_that_diverged_have_not_ended_or_lost_their_data(copy):
    page = text_of("diverged", copy)
    assert "This run has diverged" in page and "has no trained checkpoint" in page

    live = Run.named("seed-0", copy)
    live.status().model_copy(update={"state": "running"}).write(live.root / "status.json")
    (copy.root / "models").delete()
    page = text_of("seed-0", copy)
    assert "has not ended" in page and "Truth" in page

    for name in "status.json", "metrics.jsonl", "checkpoints", "attempts":
        (live.root / name).delete()
    assert "No step has been logged" in text_of("seed-0", copy)


def test_the_header_has_the_parent_and_why_a_run_is_paused(copy):
    train_tiny(copy, Dataset.find("made", copy), name="tuned", parent="gepsan:1", **{"train.max_steps": 1})
    header = text_of("tuned", copy).partition("</header>")[0]
    assert "Fine-tuned from</dt><dd>gepsan:1" in header and "paused at step 1 by --max-steps" in header
    assert "raycipe runs resume tuned" in header


def test_the_best_is_judged_by_the_digits_shown():
    def best(*values):
        return [row["ing"].is_best for row in with_best_marked([{"ing": Score(value)} for value in values], ["ing"])]

    assert best(7e-6, 1e-12) == [False, False]
    assert best(12.34, 12.31, 9) == [True, True, False]


def test_an_exported_model_without_its_run(store, tmp_path, capsys):
    run(capsys, "models", "export", "svpc:1", tmp_path / "exported", "--store", store)
    empty = open_store(tmp_path / "empty")
    assert "which svpc:1 (exported) was trained on, is not in" in text_of(tmp_path / "exported", empty)
    page = text_of(
        tmp_path / "exported", empty, data=str(store.folder("dataset", "made")), meteor=False, analyses=False
    )
    assert "Truth" in page and "Captions of made, test split" in page and "State map" not in page


def test_a_store_an_archive_and_the_report_in_s3(store, bucket, capsys):
    remote = open_store(bucket)
    for info in store.root.files():
        if "/seed-0/" in info.location.uri or "/datasets/" in info.location.uri:
            (remote.root / info.location.relative_to(store.root)).write_bytes(info.location.read_bytes())
    out = f"{bucket}/run.html"
    assert run_json(capsys, "report", "seed-0", "--out", out, "--store", bucket) == {"path": out}
    assert b"Truth" in locate(out).read_bytes()
    new_archive(f"{bucket}/out").save(video_result("soup.mp4", ["boil the leeks"]), {0: b"picture"})
    assert "boil the leeks" in (page := text_of(f"{bucket}/out", remote)) and "cGljdHVyZQ==" in page


@pytest.mark.parametrize("statuses", [[], ["failed", "running"], ["pruned"], ["complete"]])
def test_a_sweep_with_little_to_show(statuses, tmp_path):
    write_sweep(store := open_store(tmp_path), "young", statuses)
    assert ("No trial has finished" in text_of("young", store)) == ("complete" not in statuses)
    assert [row["status"] for row in sheet(text_of("young", store, "csv"))] == statuses


def test_a_sweep_with_conditions_and_finalists(tmp_path):
    folder = SweepFolder((store := open_store(tmp_path)).folder("sweep", "grid"))
    space = {"clip": {"choice": [None, MARKUP]}, "layers": {"integer": [1, 3], "when": {"clip": [MARKUP]}}}
    settings = {"space": space, "metric": "prior_nll"}
    SweepRecord(created="", settings=settings, dataset="gone", data_fingerprint="").write(folder.root / "sweep.json")
    plain, deep = {"clip": None}, {"clip": MARKUP, "layers": 2}
    for id, params, repeat, value in [(0, plain, 0, 3), (1, deep, 0, 2), (1, deep, 1, 2.5)]:
        folder.save(Trial(id=id, params=params, run="", repeat=repeat, status="complete", reports={FULL: value}))
    page = text_of("grid", store)
    assert "trial 1, 2<" in page and ">2, 2.5<" in page and ">2.25<" in page and "<img" not in page


def test_mistakes_are_explained(copy, capsys):
    write_sweep(copy, "vivt", [])
    for words, cause in {
        "sead-0": "did you mean seed-0",
        "gepsan:9": "has no version 9",
        "vivt": "write runs/vivt or sweeps/vivt",
        "sweeps/vivt seed-0": "one sweep or archive alone",
        "sweeps/vivt --data made": "leave it out",
        "seed-0 --out report.pdf": "end it in .html",
        "seed-0 --split val": "needs --data",
        "seed-0 --limit 0": "at least 1",
    }.items():
        assert cause in run(capsys, "report", *words.split(), "--store", copy, code=2).err


def test_formulas_stay_text_in_an_archives_csv(tmp_path):
    folder, formulas = new_archive(tmp_path / "out"), ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    folder.save(video_result("=A1.mp4", [*formulas, 'plain, "quoted"\ntext']), {})
    folder.save_failure(Failure(path="/videos/bad.mp4", reason="=damaged"))
    *steps, failure = sheet(text_of(folder.root, open_store(tmp_path), "csv"))
    assert [row["caption"] for row in steps] == [*(f"'{text}" for text in formulas), 'plain, "quoted"\ntext']
    assert (steps[0]["video"], failure["reason"]) == ("'=A1.mp4", "'=damaged")


def test_an_archive_says_what_it_leaves_out(tmp_path):
    folder = new_archive(tmp_path / "out")
    for name in "abc":
        folder.save(video_result(name, ["stir"]), {})
    assert "holds 2 of 3 videos" in text_of(folder.root, open_store(tmp_path), limit=2)


def test_exports_escape_text_and_keep_numbers():
    tables = [Table("T", [{"System": "[a]|<b>_\\input{x}&50%\n$", "cider": Score(-1.25, (-2, 3), is_best=True)}])]
    assert r"| \[a\]\|\<b\>\_\\input{x}\&50% \$ | **-1.2** (-2.0 to 3.0) |" in as_markdown(tables)
    escaped = r"{[}a]\textbar{}\textless{}b\textgreater{}\_\textbackslash{}input\{x\}\&50\% \$ &"
    assert escaped in as_latex(tables) and r"\textbf{-1.2}" in as_latex(tables)
    assert as_csv(tables).endswith(",-1.25,-2,3\r\n")


def test_the_analyze_commands(store, tmp_path, capsys):
    def analyze(*words):
        return run_json(capsys, "analyze", *words, "--model", "svpc", "--split", "train", "--store", store)

    chosen = analyze("selection", "--limit", 30)
    assert len(chosen["videos"]) == 30 and chosen["ingredients"]["f1"] > chosen["ingredients"]["chance_f1"]
    mapped = analyze("map", "--points", 30, "--out", tmp_path / "map.html")
    assert len(mapped["points"]) == 30 and "<svg" in Path(mapped["path"]).read_text()
    # Few, because how many the toy model allows changes with the processor's rounding.
    hits = analyze("arithmetic", "--cases", 5)["first_order"]
    assert hits["cases"] == 5
    assert sum(analyze("arithmetic", "--ask", hits["examples"][0]["question"])["answers"].values())
    found = analyze("retrieval", "--stream", "speech", "--limit", 30)["systems"]
    assert found["true sentences"]["median_rank"] < 10 and "svpc:1" in found
    assert "ingredients: " in run(capsys, "analyze", "selection", "--model", "svpc", "--store", store).out
    assert "no simulator" in run(capsys, "analyze", "map", "--model", "gepsan", "--store", store, code=2).err


def test_the_wheel_holds_the_templates(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    shipped = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    templates = [f"raycipe/reports/templates/{file.name}" for file in ROOT.glob("platform/raycipe/reports/templates/*")]
    assert len(templates) >= 4 and set(templates) <= set(shipped)
