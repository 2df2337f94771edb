import csv
import gzip
import io
import json
import logging
import subprocess
import sys
from collections import Counter
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raycipe.data.options import ReadOptions
from raycipe.data.readers.base import Adjusted, Unusable
from raycipe.data.readers.recipes import open_recipes
from raycipe.errors import UserError
from raycipe.formats import limits
from raycipe.storage.location import locate
from raycipe_models.records import Procedure, Step
from tests.support.real_data import real

LINES = ["2 large eggs", "1 tbsp. butter, softened"]
DIRECTIONS = ["1. Beat the eggs. Melt the butter.", "2. Fry gently."]
STEPS = ["Beat the eggs.", "Melt the butter.", "Fry gently."]
RECIPE = {"id": "a", "title": "Eggs", "ingredients": LINES, "directions": DIRECTIONS, "split": "Validation"}
EXPECTED = Procedure("a", [Step(text) for text in STEPS], ["eggs", "butter"], "Eggs", "val")
UNNAMED = {key: value for key, value in RECIPE.items() if key != "id"}


def opened(path, **options):
    return open_recipes(list(locate(path).files()), ReadOptions(**options))


@pytest.fixture
def read(tmp_path):
    def read(files, **options):
        for name, content in files.items():
            data = (content if isinstance(content, str) else json.dumps(content)).encode()
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(gzip.compress(data) if name.lower().endswith(".gz") else data)
        return list(opened(tmp_path, **options).records)

    return read


def table(write_list, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(
        [
            ["ID", "Name", "Ingredients", "Method", "Partition"],
            ["a", "Eggs", *map(write_list, [LINES, DIRECTIONS]), "dev"],
        ]
    )
    return text.getvalue()


SHAPES = {
    "array.json": [RECIPE],
    "bom.JSON.GZ": "\ufeff" + json.dumps([RECIPE]),
    "one.json": {"meta": {"method": "fry"}} | RECIPE,
    "keyed.json": {"a": UNNAMED},
    "wrapped.json": {"version": 1, "recipes": [RECIPE]},
    "by_split.json": {"val": [{key: value for key, value in RECIPE.items() if key != "split"}]},
    "lines.ndjson": RECIPE,
    "objects.jsonl.gz": RECIPE | {"directions": [{"step": 1, "text": text} for text in DIRECTIONS]},
    "sections.jsonl": RECIPE | {"directions": [{"name": "All", "itemListElement": [{"text": t} for t in STEPS]}]},
    "paragraph.jsonl": RECIPE | {"directions": " ".join(DIRECTIONS), "ingredients": ", ".join(LINES)},
    "html.jsonl": RECIPE | {"ingredients": "<ul><li>2 eggs</li><li>butter</li></ul>"},
    "tasty.jsonl": RECIPE
    | {"directions": [{"position": n, "display_text": DIRECTIONS[n - 1], "start_time": 0} for n in (2, 1)]}
    | {"ingredients": [{"name": None, "components": [{"raw_text": t, "ingredient": {"name": "x"}} for t in LINES]}]},
    "json_cells.csv": table(json.dumps),
    "python_cells.csv": table(repr, ";"),
    "numpy_cells.csv": table(lambda texts: f"[{' '.join(map(repr, texts))}]"),
    "r_cells.csv": table(lambda texts: f"c({json.dumps(texts)[1:-1]})"),
    "line_cells.tsv": table("\r\n".join, "\t"),
}


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_gives_the_same_recipe(read, name):
    assert read({name: SHAPES[name]}) == [EXPECTED]


HOW = [{"@type": "HowToStep", "name": "", "itemListElement": {"@type": "HowToDirection", "text": t}} for t in STEPS]
NODE = {"@type": ["Recipe", "NewsArticle"], "id": "a", "name": "Eggs", "split": "val", "recipeIngredient": LINES}
NODE |= {"ingredients": [], "instructions": [], "recipeInstructions": HOW, "author": {"@type": "Person", "name": "Al"}}
SITE = {"@context": "https://schema.org", "@type": "WebSite", "name": "Eggs and more"}
TEASER = {"@type": "Recipe", "name": "Toast", "url": "/toast"}
PAGES = {
    "node": NODE,
    "graph": {"@context": {"@vocab": "https://schema.org/"}, "@graph": [SITE, TEASER, NODE]},
    "scripts": [SITE, {"@graph": [SITE]}, TEASER, [], {"@graph": [NODE]}],
    "main entity": {"@type": "WebPage", "name": "A page", "mainEntity": NODE},
    "one section": NODE | {"recipeInstructions": {"@type": "HowToSection", "name": "All", "itemListElement": HOW}},
    "list items": NODE | {"recipeInstructions": [{"@type": "ListItem", "item": {"text": t}} for t in STEPS]},
    "empty text": NODE | {"recipeInstructions": [{"@type": "HowToStep", "text": "", "name": t} for t in STEPS]},
    "tips": NODE
    | {"recipeInstructions": [{"text": t, "itemListElement": [{"@type": "HowToTip", "text": "Hum."}]} for t in STEPS]},
    "steps with lists": NODE | {"recipeInstructions": [{"step": t, "ingredients": [{"name": "egg"}]} for t in STEPS]},
    "escaped twice": NODE | {"recipeInstructions": [f"&amp;lt;p&amp;gt;{t[:-1]}&amp;#46;" for t in STEPS]},
}


@pytest.mark.parametrize("name", ["page.json", "pages.jsonl"])
@pytest.mark.parametrize("shape", PAGES)
def test_a_page_gives_its_recipe_and_nothing_else(read, name, shape):
    assert read({name: PAGES[shape]}) == [EXPECTED]


def test_a_page_without_a_recipe_or_without_steps_is_counted(read):
    results = read({"a.json": {"@graph": [SITE]}, "b.json": {"@graph": [SITE, TEASER | {"recipeIngredient": LINES}]}})
    assert [result.reason for result in results] == ["no_recipe_on_page", "no_steps"]


def test_steps_under_an_unknown_key_name_it(read):
    [result] = read({"r.json": RECIPE | {"directions": [{"body": "Stir."}]}})
    assert (result.reason, "'body'" in result.where) == ("wrong_type_of_directions", True)


def test_parquet(tmp_path):
    steps = [{"text": text, "name": None} for text in DIRECTIONS]
    row = RECIPE | {"id": b"a", "ingredients": [*LINES, None], "directions": steps, "photo": b"\xff"}
    pq.write_table(pa.Table.from_pylist([row] * 600), file := tmp_path / "r.parquet")
    assert list(opened(file).records) == [EXPECTED] * 600
    with pytest.raises(UserError, match=r"no column for title.*'photo'"):
        list(opened(file, columns={"title": "heading"}).records)
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(UserError, match=r"r\.parquet is truncated"):
        list(opened(file).records)


@pytest.mark.parametrize(
    "content",
    [
        {"id": "a", "annotations": [{"timestamp": 10, "tag": "Frying"}]},
        {f"v{n}": {"start": [1.5], "end": [3], "text": ["fry " * 20_000]} for n in range(60)},
    ],
    ids=["starts only", "large"],
)
def test_video_annotations_in_another_layout_point_to_the_table_of_steps(read, content):
    with pytest.raises(UserError, match=r"taken for video annotations.*table of steps") as caught:
        read({"r.json": content})
    assert "directions" not in str(caught.value)


def test_records_without_ids_are_numbered(read):
    results = read({"r.json": "\n".join([json.dumps(UNNAMED)] * 2)})
    assert [result.id for result in results] == ["r.json:1", "r.json:2"]


def test_paragraphs_can_stay_whole(read):
    [recipe] = read({"r.json": RECIPE}, split_sentences=False)
    assert [step.sentence for step in recipe.steps] == ["Beat the eggs. Melt the butter.", "Fry gently."]


def test_given_names_win_over_lines(read):
    [recipe] = read({"r.json": RECIPE | {"NER": ["Fresh Eggs", "fresh eggs"]}})
    assert recipe.ingredients == ["fresh eggs"]


def test_unusable_and_adjusted_records_say_why_and_where(read, tmp_path):
    changes = [
        {"directions": None},
        {"directions": ["Eat."]},
        {"directions": [1, 2]},
        {"ingredients": '["2 eggs", "but'},
        {"title": ["Eggs"]},
        {"directions": [*DIRECTIONS, "***"], "ingredients": None},
    ]
    *notes, recipe = read({"r.json": ["text", *(RECIPE | change for change in changes)]})
    reasons = ["not_an_object", "no_steps", "too_few_steps", "wrong_type_of_directions"]
    reasons += ["broken_list_of_ingredients", "wrong_type_of_title"]
    where = f"{locate(tmp_path)}/r.json record"
    assert notes[:-1] == [Unusable(reason, f"{where} {n}") for n, reason in enumerate(reasons, 1)]
    assert notes[-1] == Adjusted("step_without_words", f"{where} 7")
    assert (recipe.steps, recipe.ingredients) == (EXPECTED.steps, [])


@pytest.mark.parametrize(
    ("name", "content"), [("r.jsonl", {"Schritte": STEPS}), ("r.csv", f"Schritte\n{' '.join(STEPS)}\n")]
)
def test_unknown_columns_can_be_named(read, caplog, name, content):
    with pytest.raises(UserError, match=r"no column for directions.*'Schritte'.*--column"):
        read({name: content})
    assert read({}, columns={"directions": "schritte"})[0].steps == EXPECTED.steps
    assert "no column of ingredients" in caplog.text


def test_hashed_splits_follow_the_shares_and_keep_copies_together(read):
    recipes = [{"steps": [f"Bake for {n} minutes.", "Serve."]} for n in range(1000)]
    copies = [{"title": "Copy", "steps": f"BAKE for {n}  minutes! Serve"} for n in range(1000)]
    splits = [r.split for r in read({"a.json": recipes, "b.json": copies}, val_share=0.1, test_share=0.3)]
    assert splits[:1000] == splits[1000:]
    assert Counter(splits[:1000]) == pytest.approx({"train": 600, "val": 100, "test": 300}, abs=40)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"r.json": ""}, "r.json is empty"),
        ({"r.json.gz": " \n"}, "r.json.gz is empty"),
        ({"r.json": []}, "holds no recipes"),
        ({"r.csv": "title,steps\n"}, "holds no recipes"),
        ({"r.json": json.dumps([RECIPE] * 2)[:-30]}, "record 2 is truncated"),
        ({"r.json": json.dumps({"a": RECIPE})[:-30]}, "record 1 is truncated"),
        ({"r.json": "[{'steps': []}]"}, "record 1 is not valid JSON"),
        ({"r.json": {"recipes": [{"ingredients": [], "how": []}]}}, "Found: 'ingredients', 'how'"),
        ({"r.json": RECIPE | {"split": "holdout"}}, "record 1 has the unknown split 'holdout'"),
        ({"r.json": RECIPE | {"ingredients": ["salt"] * 501}}, "501 ingredients, and the limit is 500"),
        ({"r.json": '// notes\n{"start": 1}'}, "is not valid JSON"),
        ({"r.txt": "Eggs"}, "recipe files end in"),
        ({"det_ingrs.json": [{}]}, "needs its own layer1.json"),
        ({"layer2.json": [{}]}, "lists images"),
        ({"layer1.json": [RECIPE], "det_ingrs.json": [{"id": "a"}]}, "det_ingrs.json record 1 is not as"),
    ],
)
def test_bad_files_name_the_cause(read, files, message):
    with pytest.raises(UserError, match=message):
        read(files)


def test_shares_must_leave_training_data(read):
    with pytest.raises(UserError, match="nothing to train on"):
        read({"r.json": RECIPE}, val_share=0.5, test_share=0.5)


def test_the_size_limit_is_on_a_record_and_not_on_a_file(read):
    half = RECIPE | {"photo": "x" * (limits.MAX_RECORD_BYTES // 2)}
    assert read({"r.json": [half] * 3}) == [EXPECTED] * 3
    with pytest.raises(UserError, match="record 2 is longer than the limit"):
        read({"r.json": [RECIPE, RECIPE | {"photo": half["photo"] * 3}]})


def test_json_is_streamed(tmp_path):
    (tmp_path / "r.json").write_text(json.dumps([RECIPE] * 2000)[:-30])
    assert next(opened(tmp_path).records) == EXPECTED


@pytest.mark.parametrize(
    ("procedure", "message"),
    [
        (Procedure("x", [Step("a")] * 1001), "x has 1,001 steps, and the limit is 1,000"),
        (Procedure("x", [Step(), Step("a " * 2001)]), "x has 2,001 words in step 2"),
        (Procedure("x", [Step("a" * 20_001)]), "x has 20,001 characters in step 1"),
        (Procedure("x", [], ["a"] * 501), "x has 501 ingredients"),
    ],
)
def test_limits(procedure, message):
    limits.check_limits(Procedure("x", [Step("a " * 2000)] * 1000, ["a"] * 500))
    with pytest.raises(UserError, match=message):
        limits.check_limits(procedure)


def layer(ids):
    texts = {"ingredients": [{"text": t} for t in LINES], "instructions": [{"text": t} for t in DIRECTIONS]}
    return [{"id": name, "title": name, "partition": "test"} | texts for name in ids]


def detections(ids):
    return [
        {
            "id": name,
            "valid": [True, False],
            "ingredients": [{"text": f"Cook 's {name} - mix"}, {"text": "raw"}],
        }
        for name in ids
    ]


@pytest.mark.parametrize("order", ["abcd", "dcba", "bxadc"])
def test_recipe1m_joins_on_id_in_any_order(read, tmp_path, caplog, order):
    caplog.set_level(logging.INFO)
    files = {
        "layers/layer1.json": layer("abcd"),
        "layers/layer2+.json": [{}],
        "det_ingrs.json.gz": detections(order),
    }
    results = [(r.id, r.ingredients, r.split, len(r.steps)) for r in read(files)]
    assert results == [(name, [f"cook's {name}-mix"], "test", 2) for name in "abcd"]
    assert opened(tmp_path).joins_names
    assert "layer2+.json" in caplog.text


def test_recipe1m_falls_back_to_raw_lines_and_says_so(read, caplog):
    assert read({"layer1.json": layer("a")})[0].ingredients == ["eggs", "butter"]
    assert "no det_ingrs.json" in caplog.text
    note, first, second = read({"layer1.json": layer("ab"), "det_ingrs.json": detections("b")})
    assert note.reason == "not_in_det_ingrs"
    assert (first.ingredients, second.ingredients) == (["eggs", "butter"], ["cook's b-mix"])


def test_real_recipe1m():
    [recipe] = opened(real("recipe1m_sample")).records
    assert (recipe.id, recipe.split, len(recipe.steps)) == ("000018c8a5", "train", 23)
    assert len(recipe.ingredients) == 10 and "all-purpose flour" in recipe.ingredients


def test_real_recipenlg():
    source = opened(real("recipenlg_sample/RecipeNLG_dataset.csv"))
    recipes = [result for result in source.records if isinstance(result, Procedure)]
    assert len(recipes) >= 47 and not source.joins_names
    assert recipes[0].ingredients[:3] == ["brown sugar", "milk", "vanilla"]


def test_real_recipes_are_nearly_all_usable():
    results = islice(opened(real("recipes/recipes-00.jsonl.gz")).records, 1000)
    recipes = [result for result in results if isinstance(result, Procedure)]
    assert len(recipes) > 950
    assert recipes[0].ingredients[0] == "pound cake"


def test_reading_imports_nothing_heavy():
    code = "import sys, raycipe.data.readers.recipes; print({'torch', 'ray', 'nltk'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("cell", "ingredients"),
    [
        ('"bread"', ["bread"]),
        ('"eggs, butter"', ["eggs", "butter"]),
        ("character(0)", []),
        ("NA", []),
        ("c(NA, NA)", []),
        ('c(NA, "rice", \n"banana", NA)', ["rice", "banana"]),
        ("['rice' nan 'salt']", ["rice", "salt"]),
    ],
)
def test_short_lists_and_missing_values_as_r_writes_them(read, cell, ingredients):
    text = io.StringIO()
    row = ["NA", "NA", cell, r'"Slice it 1\" thick. Toast it."']
    csv.writer(text).writerows([["Name", "split", "ingredients", "steps"], row])
    [recipe] = read({"r.csv": text.getvalue()})
    assert (recipe.dish, recipe.ingredients) == ("", ingredients)
    assert [step.sentence for step in recipe.steps] == ['Slice it 1" thick.', "Toast it."]
