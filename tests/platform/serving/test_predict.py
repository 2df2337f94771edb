from pathlib import Path

import pytest

import raycipe
from raycipe.data.sample.generator import sample_procedures
from tests.support.archives import tiny_gepsan


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    return raycipe.load(tiny_gepsan(store), store)


def test_a_batch_gives_each_recipe_its_own_answer(model):
    recipes = [(r.ingredients, [s.sentence for s in r.steps[:n]]) for n, r in enumerate(sample_procedures(5))]
    alone = [model.predict(*recipe, k=3) for recipe in recipes]
    assert len(set(map(tuple, alone))) > 1
    assert model.predict_many(iter(recipes), k=3, batch_size=3) == alone
    assert model.predict_many([]) == []


def test_one_string_is_a_list_of_ingredients_or_one_step(model):
    assert model.look_ahead("eggs, butter", "Whisk the eggs.") == model.look_ahead(
        ["eggs", "butter"], ["Whisk the eggs."]
    )


@pytest.mark.parametrize(
    ("recipes", "cause"),
    [
        ([(["eggs"], ["clips/my whisking.MP4"])], "recipe 0: .* looks like a file"),
        ([(["eggs"], []), (["eggs"], "s3://kitchen/clip")], "recipe 1: .* looks like a file"),
        ([([["eggs"]], [])], "must be a string"),
        ([(["eggs"], [" "])], "is empty"),
        ([(["eggs"], [3])], "must be its text"),
        ([(["eggs"], Path("absent.jpg"))], "no picture or clip"),
        ("eggs", "must be a pair"),
    ],
)
def test_what_is_not_a_recipe_is_refused(model, recipes, cause):
    with pytest.raises(raycipe.UserError, match=cause):
        model.predict_many(recipes)
