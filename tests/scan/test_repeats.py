from itertools import permutations

from turnsight import Reply, Score
from turnsight.batch.repeats import without_repeats
from turnsight.trace import Assistant, Session, Trace, UserTurn


def transcript(source, *turns):
    """Each turn is its id, the hour at which it ended, and the reading of its reply."""
    return [
        Score(
            source,
            None,
            "codex",
            turn,
            None,
            f"2026-03-04T{hour:02}:00Z",
            0.2,
            {},
            False,
            reply,
            "m",
            id=name,
        )
        for turn, (name, hour, reading) in enumerate(turns, 1)
        for reply in [None if reading is None else Reply(None, reading)]
    ]


def counted(*transcripts):
    """Checks that the order of the files does not matter."""
    first, *others = (
        without_repeats(row for rows in order for row in rows) for order in permutations(transcripts)
    )
    assert all(other == first for other in others)
    return {turn.score.id: turn for turn in first}


def test_a_resumed_transcript_supplies_the_reply_that_the_first_lacks():
    left_off = transcript("a", ("one", 1, 0.1), ("two", 2, None))
    resumed = transcript("b", ("one", 1, 0.1), ("two", 2, 0.9), ("three", 3, None))
    turns = counted(left_off, resumed)
    assert [turn.score for turn in turns.values()] == resumed
    assert turns["three"].request_reading == 0.9


def test_of_forks_that_reply_differently_the_earlier_reply_counts():
    later = transcript("a", ("one", 1, 0.9), ("angry", 5, 0.2), ("more", 6, None))
    earlier = transcript("b", ("one", 1, 0.1), ("calm", 2, None))
    turns = counted(later, earlier)
    assert (len(turns), turns["one"].score.reply.p_correction) == (4, 0.1)
    assert turns["angry"].request_reading == 0.9


def test_a_fork_that_rewrites_times_does_not_move_the_turn():
    original = transcript("b", ("one", 1, 0.1), ("two", 2, None))
    fork = transcript("a", ("one", 9, 0.1), ("two", 9, 0.3), ("three", 10, None))
    assert counted(original, fork)["one"].score.source == "b"


def test_transcripts_linked_by_any_chain_of_repeats_are_one_conversation():
    chain = [transcript(name, (name, 1, 0.1), (after, 2, None)) for name, after in ("ab", "cd", "bc")]
    turns = counted(*chain, transcript("z", ("z", 1, None)))
    assert len({turns[name].conversation for name in "abcd"}) == 1
    assert turns["z"].conversation != turns["a"].conversation


def test_two_turns_of_one_transcript_are_never_merged():
    twice = [("same", 1, 0.1), ("same", 1, None)]
    assert len(without_repeats(transcript("a", *twice) + transcript("b", *twice))) == 2


def test_a_turn_without_a_prompt_keeps_its_id_in_a_resumed_session(model):
    def turn_id(session, time):
        events = [UserTurn("", missing=True, time=time), Assistant("Done.")]
        return model.score(Trace(events, Session(id=session)))[0].id

    assert turn_id("a", "2026-03-04T01:00:00Z") == turn_id("b", "2026-03-04T01:00:00Z")
    assert turn_id("a", "2026-03-04T01:00:00Z") != turn_id("a", "2026-03-04T02:00:00Z")
