import random
import tracemalloc

import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from raycipe.evaluation import metrics, scorer
from raycipe.evaluation.examples import Prediction, Reference
from raycipe.registry.version import higher_is_better
from tests.support.scoring import annotated_by_several, pair_scores, scores


def random_sentences(count, seed, shortest=1):
    generator = random.Random(seed)
    words = ["add", "the", "salt", "and", "stir", "egg", "oil"]
    return [" ".join(generator.choices(words, k=generator.randint(shortest, 14))) for _ in range(count)]


@pytest.mark.parametrize("protocol", ["step", "paragraph"])
@pytest.mark.parametrize("most_references", [1, 3])
def test_agrees_with_pycocoevalcap_however_the_corpus_is_cut(protocol, most_references, monkeypatch):
    monkeypatch.setattr(scorer, "_CHUNK_SENTENCES", 7)
    monkeypatch.setattr(scorer, "MAX_ROWS", 11)
    monkeypatch.setattr(metrics, "_SORTED_AT_ONCE", 512)
    truths = {str(index): random_sentences(1 + index % most_references, index + 2) for index in range(200)}
    sides = [truths, {str(index): [text] for index, text in enumerate(random_sentences(200, 1, shortest=0))}]
    corpus_bleu, sentence_bleu = Bleu(4).compute_score(*sides, verbose=0)
    expected = {"cider": Cider().compute_score(*sides)[0], "rouge_l": Rouge().compute_score(*sides)[0]}
    for n in range(4):
        expected |= {f"bleu{n + 1}": corpus_bleu[n], f"sentence_bleu{n + 1}": sum(sentence_bleu[n]) / 200}

    references = (annotated_by_several(*each) for each in truths.items())
    found = scores(references, (Prediction(*each) for each in sides[1].items()), protocol, sentence_average=True)

    assert {name: found[name] / 100 for name in expected} == pytest.approx(expected, rel=1e-9)


def test_step_recall_counts_every_occurrence_in_the_reference():
    found = pair_scores(["Add salt, more salt and onions."], ["salt the onion"], ingredients=["Salt", "onions"])
    assert found["ing"] == pytest.approx(200 / 3)
    assert "verb" not in found


def test_paragraph_ingredients_are_substrings_and_dictionary_words_paired_by_step():
    video = Reference("a", ["add olive\xa0oil", "boil the eggs"], ["Olive oil", " egg "])
    prediction = Prediction("a", ["add oil and egg", "add egg", "add salt"])
    found = scores([video], [prediction], "paragraph", ingredients=["oil", "salt", "egg", "olive oil"])
    # True: olive oil, oil; egg. Predicted: egg, oil; egg; salt.
    assert (found["ingredient_recall"], found["ingredient_precision"]) == pytest.approx((200 / 3, 50))
    assert found["ingredient_f1"] == pytest.approx(400 / 7)


def test_repetition_and_diversity_pool_a_videos_ngrams_within_sentences():
    found = scores([Reference("a", ["x", "y", "z"])], [Prediction("a", ["add salt, stir.", "add salt", ""])])
    assert (found["repetition1"], found["repetition2"], found["repetition4"]) == pytest.approx((40, 100 / 3, 0))
    assert (found["diversity1"], found["diversity2"]) == pytest.approx((60, 40))


def test_the_oracle_takes_the_first_candidate_of_highest_jaccard_with_case_kept():
    samples = [["boil it", "fry the egg", "Fry egg the", "Fry the egg", "Boil it ."]]
    found = scores([Reference("a", ["Fry the egg"])], [Prediction("a", ["serve"], samples)])
    assert (found["bleu1"], found["oracle_bleu1"]) == pytest.approx((0, 100), abs=1e-6)
    assert found["oracle_rouge_l"] == pytest.approx(200 / 3)
    assert found["distinct_candidates"] == 60


@pytest.mark.parametrize("spelling", ["joined", "split"])
@pytest.mark.parametrize("protocol", ["step", "paragraph"])
def test_joined_and_separate_names_score_alike(spelling, protocol):
    video = Reference("a", ["Heat the olive oil in a pan."], ["olive oil"])
    joined, separate = (
        scores([video], [Prediction("a", [text])], protocol, ["olive oil", "oil"], spelling=spelling)
        for text in ("Heat the olive_oil in a pan .", "Heat the olive oil in a pan .")
    )
    recall = "ing" if protocol == "step" else "ingredient_recall"
    for name in ("bleu4", "rouge_l", recall):
        assert joined[name] == separate[name] == pytest.approx(100)


def test_a_step_without_a_true_sentence_is_no_example():
    found = scores([Reference("a", ["fry it", " ", "serve it"])], [Prediction("a", ["fry it", "", "serve it"])])
    assert found["rouge_l"] == pytest.approx(100)


def test_memory_does_not_grow_with_the_corpus(monkeypatch):
    monkeypatch.setattr(scorer, "MAX_ROWS", 16)
    monkeypatch.setattr(scorer, "_CHUNK_SENTENCES", 100)
    monkeypatch.setattr(metrics, "_SORTED_AT_ONCE", 1 << 13)

    def peak(videos):
        tracemalloc.start()
        scores(
            (Reference(str(index), random_sentences(10, index)) for index in range(videos)),
            (Prediction(str(index), random_sentences(10, -index)) for index in range(videos)),
        )
        _, highest = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return highest

    assert peak(320) < 1.3 * peak(80)


def test_directions():
    assert all(map(higher_is_better, ["bleu4", "oracle_meteor", "diversity1", "distinct_candidates"]))
    assert not any(map(higher_is_better, ["caption_nll", "repetition4", "oracle_repetition4"]))
