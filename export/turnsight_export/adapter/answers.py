"""Has a model answer questions, grades the answers, and keeps them on disk so that a run can resume."""

import base64
import hashlib
import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from tqdm import tqdm

from turnsight.adapter.inputs import as_messages
from turnsight.adapter.probes import Probe, shift
from turnsight.adapter.scorer import TIMEOUT
from turnsight.bundle.graph import Floats
from turnsight.errors import ExportError, InputError, first_line
from turnsight_export.adapter.problems import Question, is_right
from turnsight_export.adapter.served_model import Model, Prompts

CUT_OFF_SHARE = 0.1
FIRST_LIMIT = 32
JOURNAL = "journal.sqlite"
MAX_RESUME_SHIFT = 0.2  # a quantised model's states vary a little with the server's batches
# An adapter is shared with its probes, so they are never taken from the user's questions.
PROBE_QUESTIONS = (
    "Which river flows through Vienna?",
    'What is the plural of "goose"?',
    "Who wrote the novel Middlemarch?",
    "How many legs does a spider have?",
)

Record = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    """The options that training and the benchmark share."""

    work: Path  # where finished batches are kept
    system_prompt: str
    max_new_tokens: int
    batch_size: int
    seed: int = 0
    max_questions: int | None = None
    max_traps: int | None = None
    threads: int | None = None
    server: str | None = None  # the URL of llama-server or Ollama
    timeout: float = TIMEOUT


@dataclass(frozen=True)
class Answer:
    question: Question
    text: str
    wrong: bool
    cut_off: bool
    hidden: Floats
    logprobs: list[float]
    middle: Floats | None = None


def take_probes(model: Model, system_prompt: str | None) -> list[Probe]:
    chats = [as_messages(question, system_prompt) for question in PROBE_QUESTIONS]
    return [Probe.of(chat, model.hidden_state(chat)) for chat in chats]


def require_same_model(model: Model, probes: list[Probe], work: Path) -> None:
    """Refuse to resume with other weights. llama-server tells only the name of their file."""
    journal = Journal(work, model.fingerprint)
    inputs = [["probe", probe.messages] for probe in probes]
    kept = journal.results(
        "", inputs, lambda rows: [msgspec.to_builtins(probes[row]) for row in rows], lambda rows: [rows]
    )
    if (
        shift(msgspec.convert(kept, list[Probe]), np.stack([one.hidden() for one in probes]))
        > MAX_RESUME_SHIFT
    ):
        raise ExportError(
            f"{work}: holds the answers of other weights named {model.name}; choose another --work"
        )


def answer_questions(model: Model, questions: Sequence[Question], settings: Settings) -> list[Answer]:
    """Greedy answers. Their limit doubles until under a tenth are cut off, or it reaches the maximum."""
    prompts = [model.prompt(as_messages(one.question, settings.system_prompt)) for one in questions]
    longest, ceiling = max(map(len, prompts)), settings.max_new_tokens
    if model.context_length is not None and (ceiling := min(ceiling, model.context_length - longest)) < 1:
        raise InputError(
            f"a question takes {longest:,} tokens, which leaves no room for an answer "
            f"in the context of {model.name} ({model.context_length:,})"
        )
    records: dict[int, Record] = {}
    unfinished, limit = list(range(len(prompts))), min(FIRST_LIMIT, ceiling)
    while True:
        completed = _complete(model, [prompts[index] for index in unfinished], limit, settings)
        records.update(zip(unfinished, completed, strict=True))
        unfinished = [index for index in unfinished if records[index]["cut_off"]]
        if len(unfinished) < CUT_OFF_SHARE * len(prompts) or limit == ceiling:
            return [_graded(question, records[index]) for index, question in enumerate(questions)]
        limit = min(2 * limit, ceiling)


def _complete(model: Model, prompts: Prompts, limit: int, settings: Settings) -> list[Record]:
    decoder = cache(lambda: model.decoder(prompts))

    def batches(indices: list[int]) -> list[list[int]]:
        groups = defaultdict(list)
        for index in indices:
            groups[model.batch_key(prompts[index])].append(index)
        size = settings.batch_size
        return [
            group[start : start + size] for group in groups.values() for start in range(0, len(group), size)
        ]

    def compute(batch: list[int]) -> list[Record]:
        return [
            {
                "text": completion.text,
                "cut_off": completion.cut_off,
                "hidden": _encoded(completion.hidden),
                "middle": None if completion.middle is None else _encoded(completion.middle),
                "logprobs": completion.logprobs,
            }
            for completion in decoder().complete([prompts[index] for index in batch], limit)
        ]

    ends = sorted(model.end_tokens)
    inputs = [["answer", prompt, limit, ends] for prompt in prompts]
    journal = Journal(settings.work, model.fingerprint)
    return journal.results(f"answers of up to {limit} tokens", inputs, compute, batches)


def _graded(question: Question, record: Record) -> Answer:
    wrong = not is_right(record["text"], question.answers)
    middle = _decoded(record["middle"]) if record.get("middle") else None  # earlier releases kept none
    return Answer(
        question,
        record["text"],
        wrong,
        record["cut_off"],
        _decoded(record["hidden"]),
        record["logprobs"],
        middle,
    )


def _encoded(state: Floats) -> str:
    return base64.b64encode(state.astype("<f4").tobytes()).decode()


def _decoded(text: str) -> Floats:
    return np.frombuffer(base64.b64decode(text), dtype="<f4")


class Journal:
    """Stores each result under a hash of the model and the input, so a change to either is run again."""

    def __init__(self, folder: Path, model_fingerprint: str) -> None:
        self.path = folder / JOURNAL
        self._fingerprint = model_fingerprint

    def results(
        self,
        title: str,
        inputs: Sequence[Any],
        compute: Callable[[list[int]], list[Record]],
        batches: Callable[[list[int]], list[list[int]]],
    ) -> list[Record]:
        """A record for each input. The indices of those not on disk go through `batches` to `compute`."""
        keys = [hashlib.sha256(json.dumps([self._fingerprint, one]).encode()).digest() for one in inputs]
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=60)) as database:
                database.execute("CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, record TEXT)")
                records = [_look_up(database, key) for key in keys]
                missing = [index for index, record in enumerate(records) if not record]
                with tqdm(
                    desc=title, total=len(keys), initial=len(keys) - len(missing), disable=not title
                ) as progress:
                    for batch in batches(missing):
                        for index, record in zip(batch, compute(batch), strict=True):
                            records[index] = record
                            row = (keys[index], json.dumps(record))
                            database.execute("INSERT OR REPLACE INTO results VALUES (?, ?)", row)
                        database.commit()
                        progress.update(len(batch))
        except (OSError, sqlite3.Error) as error:
            raise ExportError(f"{self.path}: cannot keep the run's progress: {first_line(error)}") from error
        return records


def _look_up(database: sqlite3.Connection, key: bytes) -> Record:
    found = database.execute("SELECT record FROM results WHERE key = ?", (key,)).fetchone()
    return json.loads(found[0]) if found else {}
