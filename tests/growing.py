"""Long made-up transcripts of Claude Code and Codex, with every kind of record that a reader holds back."""

import json
import random

from made_up import APPROVALS, COMPLAINTS, SURE, THINGS, UNSURE
from readers import test_claude_code as claude
from readers import test_codex as codex

SECRET = "zebra"
"""Every message has this word, and the cache must never have it."""


def words(rng, sentences):
    return f"{rng.choice(sentences).format(rng.choice(THINGS))} {SECRET} {rng.randrange(1000)}"


def claude_code(seed, turns):
    rng, records = random.Random(seed), []

    def add(*new):
        for record in new:
            time = f"2026-03-01T10:{len(records) // 60 % 60:02}:{len(records) % 60:02}Z"
            records.append(record | {"uuid": f"u{len(records)}", "timestamp": time, "cwd": "/repo"})

    for turn in range(turns):
        said = words(rng, rng.choice([APPROVALS, COMPLAINTS, COMPLAINTS]))
        add(*rng.choice([[claude.user(said)]] * 5 + _claude_requests(said)))
        for step in range(rng.randint(0, 5)):
            call, edit = f"c{turn}-{step}", rng.random() < 0.3
            arguments = {"file_path": "a.py", "new_string": SECRET} if edit else {"command": "pytest"}
            add(claude.call(call, "Edit" if edit else "Bash", **arguments))
            add(*rng.choice([[]] * 12 + _claude_oddities(words(rng, COMPLAINTS))))
            if rng.random() < 0.05:  # Claude Code writes some of its history again
                records += rng.sample(records, min(3, len(records)))
            if rng.random() < 0.95:
                add(claude.result(call, f"{rng.randint(0, 2)} failed, {SECRET}", rng.random() < 0.2))
        add(claude.agent(words(rng, SURE + UNSURE), model=f"claude-{turn // 4}"))
    return records


def _claude_requests(said):
    return [
        [claude.command("/review", said), claude.user("Review it.", isMeta=True)],
        [claude.user("/tidy"), claude.user("<local-command-stdout>"), claude.user(said)],
        [claude.call("no"), claude.result("no", claude.DENIAL + said, error=True)],
        [claude.agent("Half of", model="<synthetic>"), claude.user(f"[Request interrupted by user] {said}")],
        [claude.queue("enqueue", said), claude.queue("dequeue"), claude.user(said)],
        [claude.queued(said), claude.user(said)],
        [claude.user([{"type": "image"}])],
        [claude.user("Wait."), claude.user(said)],
    ]


def _claude_oddities(said):
    return [
        [claude.queue("enqueue", said)],
        [claude.queue("remove")],
        [claude.queue("enqueue", said), claude.queue("remove"), claude.queued(said)],
        [claude.user(said, isSidechain=True)],
        [{"type": "system", "subtype": "compact_boundary"}],
        [{"type": "from-the-future"}],
        [{"type": "assistant"}],
    ]


def codex_rollout(seed, turns):
    rng, records = random.Random(seed), [codex.meta()]
    marks_turns, repeats_prompts = seed % 3 != 1, seed % 3 != 2  # old versions did neither
    for turn in range(turns):
        records += [codex.event("task_started", turn_id=f"t{turn}")] * marks_turns
        records.append({"type": "turn_context", "payload": {"model": f"gpt-{turn // 4}"}})
        records += codex.prompt(words(rng, rng.choice([APPROVALS, COMPLAINTS])))[: 1 + repeats_prompts]
        for _ in range(rng.randint(0, 5)):
            records.append(codex.script(rng.choice(["tools.exec_command({cmd: 'pytest'})", codex.PATCH])))
            if rng.random() < 0.2:
                records.append(codex.completed("CommandExecution", id=rng.choice("cd"), status="failed"))
            records.append(codex.output(f"{codex.COMPLETED}{rng.randint(0, 2)} failed, {SECRET}"))
            records += rng.choice([[]] * 10 + _codex_oddities(rng.randrange(2), repeats_prompts))
        records += codex.answer(words(rng, SURE + UNSURE))[:: rng.choice([1, -1])]
        records += [codex.event("task_complete")] * marks_turns
    return [
        record | {"timestamp": f"2026-03-01T10:{number // 60 % 60:02}:{number % 60:02}Z"}
        for number, record in enumerate(records)
    ]


def _codex_oddities(number, repeats_prompts):
    objective, tag = f"{SECRET} {number} passes", "send_user_message_question_reply"
    questions = json.dumps({"questions": [{"options": [objective]}]})
    return [
        [codex.goal(objective=objective)],
        [codex.goal("complete", objective=objective)],
        [codex.item("function_call", name="create_goal", call_id="c", arguments=objective), codex.output("")],
        [
            codex.item("function_call", name="request_user_input_async", call_id="c", arguments=questions),
            codex.output(""),
        ],
        codex.prompt(f"<{tag}>{json.dumps([{'answer': objective}])}</{tag}>") * repeats_prompts,
        [codex.event("turn_aborted", reason="interrupted")],
        [{"type": "compacted"}],
        [{"type": "from-the-future"}],
    ]
