"""How well adapters work through llama-server: the shipped one, and one trained on each GGUF file.

python -m benchmarks.adapter_served QUESTIONS --work DIR    # needs llama.cpp on PATH or in LLAMA_CPP_BIN
"""

import argparse
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.adapter import publish, table
from benchmarks.llama_cpp import FILE_TYPES, FOR_ADAPTERS, gguf_file, llama_server
from turnsight import AdapterWarning, load_adapter
from turnsight.adapter.inputs import numbered_lines
from turnsight.adapter.scorer import MAX_NEW_TOKENS
from turnsight.evaluation.metrics import bootstrap_auroc
from turnsight_export.adapter.answers import Settings, answer_questions
from turnsight_export.adapter.fitting import fit_heads
from turnsight_export.adapter.gain import estimate
from turnsight_export.adapter.problems import Question, held_out, read_questions, sample
from turnsight_export.adapter.served_model import ServedModel

SERVER_OPTIONS = (*FOR_ADAPTERS, "-np", "16", "-c", "8192", "--cache-ram", "0")
EVERYDAY = Path(__file__).with_name("adapter_off_topic.jsonl")
LABELS = {
    "lowest_logprob": "Lowest token log-probability",
    "shipped_prompt": "Shipped adapter, before the answer",
    "shipped_answer": "Shipped adapter, after it",
    "own_prompt": "Trained on this file, before the answer",
    "own_answer": "Trained on this file, after it",
}


def measure(url: str, asked: Sequence[Question], held: set[Question], work: Path) -> dict[str, Any]:
    """`held` are the questions that the shipped adapter never saw. The others train the file's own."""
    with warnings.catch_warnings(action="ignore", category=AdapterWarning):
        shipped = load_adapter(server=url, timeout=3600)
    assert shipped.server is not None
    settings = Settings(work, shipped.spec.system_prompt or "", MAX_NEW_TOKENS, batch_size=160)
    answers = answer_questions(ServedModel(shipped.server), asked, settings)
    training, test = ([one for one in answers if (one.question in held) == side] for side in (False, True))
    before, own = (
        shipped.score_hidden_batch([one.hidden for one in test]),
        fit_heads(training, 0).scores(test),
    )
    scores: dict[str, Any] = {
        "lowest_logprob": [-min(one.logprobs) for one in test],
        "shipped_prompt": [score.p_wrong for score in before],
        "shipped_answer": [shipped.score_hidden(one.hidden, one.logprobs).p_wrong for one in test],
        "own_prompt": own["adapter"],
        "own_answer": own["answer_head"],
    }
    wrong = [one.wrong for one in test]
    return {
        "trained_on": len(training),
        "held_out": len(test),
        "error_rate": fmean(wrong),
        "drift": shipped.check(shipped.server.hidden_state)._asdict(),
        "off_topic": fmean(not score.in_domain for score in before),
        "everyday_off_topic": fmean(
            not shipped.score(json.loads(line)).in_domain for _, line in numbered_lines(EVERYDAY)
        ),
        "auroc": {name: estimate(bootstrap_auroc(wrong, values)) for name, values in scores.items()},
    }


def text(results: dict[str, Any]) -> str:
    files = list(results.values())
    rows = [["Through llama-server", *results]]
    rows += [
        [f"AUROC: {label}", *(f"{one['auroc'][name]['value']:.3f}" for one in files)]
        for name, label in LABELS.items()
    ]
    rows += [
        ["Answers that are wrong", *(f"{one['error_rate']:.0%}" for one in files)],
        ["Shipped adapter: questions flagged as off-topic", *(f"{one['off_topic']:.1%}" for one in files)],
        ["Shipped adapter: everyday prompts flagged", *(f"{one['everyday_off_topic']:.0%}" for one in files)],
        ["Probes: shift of the states", *(f"{one['drift']['shift']:.3f}" for one in files)],
        ["Probes: mean change in `p_wrong`", *(f"{one['drift']['p_wrong']:.3f}" for one in files)],
    ]
    margin = max((auroc["high"] - auroc["low"]) / 2 for one in files for auroc in one["auroc"].values())
    return (
        f"{table(rows)}\n\nEach file gave its own answers to {files[0]['held_out']:,} held-out questions, "
        f"and its own adapter was trained on {files[0]['trained_on']:,} others. "
        f"The 95% intervals reach up to ±{margin:.2f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("questions", type=Path, help="the file that the shipped adapter was trained on")
    parser.add_argument("--work", type=Path, required=True, help="keeps the GGUF files and the answers")
    parser.add_argument("--max-questions", type=int, help="use a random sample")
    parser.add_argument("--file-types", nargs="+", default=FILE_TYPES)
    options = parser.parse_args()
    questions = read_questions(options.questions)
    held = {one for one, is_held in zip(questions, held_out(questions, 0), strict=True) if is_held}
    asked, model = sample(questions, options.max_questions, 0), str(load_adapter().spec.base_model)
    options.work.mkdir(parents=True, exist_ok=True)
    results = {}
    for file_type in options.file_types:
        with llama_server(gguf_file(model, file_type, options.work), *SERVER_OPTIONS) as server:
            results[file_type] = measure(server.url, asked, held, options.work)
    publish("served", results, text(results))


if __name__ == "__main__":
    main()
