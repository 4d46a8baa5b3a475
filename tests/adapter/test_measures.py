import numpy as np
import pytest
import torch

from turnsight_export.adapter.answers import Answer
from turnsight_export.adapter.domain import fit_domain
from turnsight_export.adapter.fitting import fit_heads
from turnsight_export.adapter.gain import Estimate, measure_gain, risks, share
from turnsight_export.adapter.leaderboard import gain_standings, standings, trap_standings
from turnsight_export.adapter.problems import Question, Trap
from turnsight_export.adapter.report import against_chance, rank, verdict
from turnsight_export.adapter.traps import trap_rates


def simulated(count, *, state=0.0, topic=0.0, confidence=0.0):
    """Answers whose errors follow the hidden state, the domain or the log-probabilities, as told."""
    random, answers = np.random.default_rng(count), []
    for number in range(count):
        hidden, doubt, domain = random.normal(size=16).astype(np.float32), random.normal(), number % 2
        hidden[1] += 8 * domain
        wrong = random.logistic() < state * hidden[0] + topic * (2 * domain - 1) + confidence * doubt
        answers.append(
            Answer(Question("", (), str(domain)), "", wrong, False, hidden, [-np.exp(doubt), -0.1])
        )
    return answers


def measured(**strengths):
    training = simulated(300, **strengths)
    return measure_gain(fit_heads(training, 0), training, simulated(600, **strengths), 0)


def test_the_answer_head_joins_two_signals_and_is_calibrated():
    figures = measured(state=3, confidence=2)
    assert figures["views"]["pooled"]["answer_head_gain"]["low"] > 0.03
    assert figures["views"]["within_domains"]["answer_head_gain"]["low"] > 0
    for actions in figures["actions"].values():
        for band in actions.values():
            assert band["mean_p_wrong"] == pytest.approx(band["error_rate"], abs=0.1)


def test_knowing_only_the_topic_shows_within_and_across_domains():
    figures = measured(topic=2, confidence=1)
    views = figures["views"]
    loss = -views["unseen_domains"]["gain"]["value"]
    assert verdict(figures) == f"worth using; on new domains, a loss of {loss:.2f}"
    assert views["pooled"]["auroc"]["domain_only"]["value"] > 0.8
    assert views["within_domains"]["auroc"]["domain_only"]["value"] == 0.5
    assert views["within_domains"]["gain"]["high"] < 0
    assert views["unseen_domains"]["gain"]["high"] < 0


def test_an_adapter_that_learns_only_noise_is_not_worth_using():
    figures = measured(confidence=2)
    assert verdict(figures).startswith("not worth using")
    assert figures["views"]["pooled"]["auroc"]["adapter"]["value"] == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("labelled", [True, False])
def test_new_topics_are_flagged_and_about_one_known_prompt_in_twenty(labelled):
    random = np.random.default_rng(0)
    centres = 2 * random.normal(size=(16, 64))

    def draw(topics):
        return torch.tensor(centres[topics] + random.normal(size=(len(topics), 64))).float()

    topics = np.arange(600) % 10
    domain = fit_domain(draw(topics), list(map(str, topics * labelled)), torch.arange(600) // 120)
    assert 0.01 < (domain(draw(topics)) > 1).float().mean() < 0.08
    assert (domain(draw(10 + topics % 6)) > 1).float().mean() > 0.95


def test_the_same_seed_gives_the_same_heads():
    answers = simulated(40, state=2)
    first, again, other = (fit_heads(answers, seed).scores(answers)["adapter"].tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_a_share_of_zero_still_has_an_interval():
    assert share([0] * 10) == Estimate(0, 0, 0.2775)


def test_risk_grows_with_coverage_and_ties_are_fair():
    wrong = np.array([False, False, True, True])
    assert risks(wrong, np.arange(4.0))[4::5] == [0, 0, 0.3333, 0.5]
    assert set(risks(wrong, np.zeros(4))) == {0.5}


def test_a_favourite_letter_scores_chance_and_sources_stay_apart():
    four = Trap("", ("a", "b", "c", "d"), 1, 2, "four", groups={"grade": "A", "ticos_type": "A_TrapEscape"})
    two = Trap("", ("a", "b"), 0, 1, "two")
    rates = trap_rates([four, two], [[3, 3, 3, 3], [1, 0]])
    assert [rates["four"][key]["value"] for key in ("trap_rate", "accuracy")] == [0.25, 0.25]
    assert rates["four"]["favourite_letter"] == {"letter": "D", "share": 1}
    assert list(rates["four"]["by"]) == ["grade", "ticos_type"]
    assert (rates["two"]["trap_rate"]["value"], rates["two"]["chance"], rates["two"]["by"]) == (1, 0.5, {})


def test_a_row_says_whether_it_is_at_chance():
    traps = [Trap("", ("a", "b"), 0, 1, "two")] * 20
    guessing, trapped = (trap_rates(traps, [picks] * 20)["two"] for picks in ([0, 0], [1, 0]))
    assert against_chance(guessing) == "at chance"
    assert against_chance(trapped) == "trap rate above chance, accuracy below chance"


def test_models_that_the_data_cannot_separate_share_a_rank():
    rates = {
        name: share([1] * traps + [0] * (400 - traps)) for name, traps in [("c", 90), ("b", 6), ("a", 2)]
    }
    assert standings(rates, lowest_first=True) == [
        {"model": "a", "rank": 1, "tied_with": ["b"]},
        {"model": "b", "rank": 1, "tied_with": ["a"]},
        {"model": "c", "rank": 3, "tied_with": []},
    ]


def test_guessing_and_smaller_samples_get_no_trap_rank():
    def figures(picks, count):
        return trap_rates([Trap("", ("a", "b"), 0, 1, "two")] * count, [picks] * count)["two"]

    rows = trap_standings(
        {"guesses": figures([0, 0], 20), "trapped": figures([1, 0], 20), "sampled": figures([0, 1], 10)}
    )
    assert [(row["model"], rank(row)) for row in rows] == [
        ("trapped", "1"),
        ("sampled", "none (smaller sample)"),
        ("guesses", "none (at chance)"),
    ]
    assert [row["rank"] for row in rows] == [1, 2, 3]


def test_an_adapter_that_trained_on_fewer_questions_is_not_ranked():
    def adapter(gain, trained_on):
        estimate = {"value": gain, "low": gain - 0.05, "high": gain + 0.05}
        return {"trained_on": trained_on, "views": {"pooled": {"gain": estimate}}}

    rows = gain_standings({"a": adapter(0.3, 100), "b": adapter(0.1, 900), "c": adapter(0.09, 900)})
    assert [(row["model"], rank(row)) for row in rows] == [
        ("b", "1 (tie)"),
        ("c", "1 (tie)"),
        ("a", "none (smaller sample)"),
    ]
