from raycipe_models.text.consensus import by_consensus

DRAWS = ["add salt to the pan", "add oil to the pan", "add the oil to the pan", "bake it", "bake it well", "serve"]


def test_the_first_is_most_like_all_and_the_next_covers_what_it_does_not():
    first, second = by_consensus(DRAWS, 2)
    assert first == "add the oil to the pan"
    assert second.startswith("bake it")


def test_candidates_differ_in_their_words_and_none_is_empty():
    assert by_consensus(["Stir .", "stir", "", ".", "Serve ."], 5) == ["Stir .", "Serve ."]
    assert by_consensus([""], 5) == []


def test_unfit_ones_come_last():
    assert set(by_consensus(DRAWS, 6, lambda sentence: "oil" in sentence)[4:]) == set(DRAWS[1:3])
