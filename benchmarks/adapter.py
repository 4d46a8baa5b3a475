"""From prompt to P(wrong): the published PyTorch recipe against our fp32 and int8 graphs.

python -m benchmarks.adapter                          # speed
python -m benchmarks.adapter --fidelity QUESTIONS     # what int8 does to the AUROC; nothing is timed
python -m benchmarks.adapter --cost                   # time and memory by length, beside llama-server
python -m benchmarks.adapter --quick                  # only checks that the variants agree
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.llama_cpp import FOR_ADAPTERS, gguf_file, llama_server
from benchmarks.machine import describe, machine
from benchmarks.timing import Ratio, figure, interleave, ratio
from turnsight import Adapter, load_adapter
from turnsight.adapter.scorer import DEFAULT_ADAPTER, MAX_NEW_TOKENS, PRECISIONS
from turnsight.adapter.servers import connect
from turnsight.adapter.spec import SIGMOID
from turnsight.bundle.folder import Bundle, read_json_object
from turnsight.bundle.graph import Floats
from turnsight.cli.adapter_training import BATCH_SIZE
from turnsight.evaluation.metrics import bootstrap_auroc
from turnsight_export.adapter.answers import Settings, answer_questions
from turnsight_export.adapter.base_graph import add_int8
from turnsight_export.adapter.checkpoint import Checkpoint
from turnsight_export.adapter.export import PROBABILITY_TOLERANCE, export_adapter
from turnsight_export.adapter.gain import estimate
from turnsight_export.adapter.generated import generate_questions, generate_traps
from turnsight_export.adapter.language_model import LanguageModel
from turnsight_export.adapter.problems import held_out, read_questions
from turnsight_export.adapter.report import interval
from turnsight_export.graphs import require_close
from turnsight_export.staging import write_json, write_manifest

ROOT = Path(__file__).resolve().parents[1]
CHECKPOINT = ROOT / "export/checkpoints" / DEFAULT_ADAPTER
RESULTS = ROOT / "benchmarks/adapter.json"
PAGE = ROOT / "docs/adapters.md"

ROUNDS = 12
LENGTHS = (40, 400, 4000)  # in words
LABELS = {"pytorch": "PyTorch, published recipe", "fp32": "turnsight fp32", "int8": "turnsight int8"}
INT8_SANITY = 0.25  # catches a broken graph; `--fidelity` measures a working one


Chat = list[dict[str, Any]]


class Contest:
    """An adapter's checkpoint in PyTorch, and its bundle in both precisions. All on one thread."""

    def __init__(self, checkpoint: Path, bundle: Path) -> None:
        self.checkpoint, self.bundle = Checkpoint.read(checkpoint), bundle
        base = str(self.checkpoint.base_model)
        self.model = LanguageModel(base, threads=1)
        if not any(bundle.iterdir()):
            write_manifest(bundle, {"adapter": export_adapter(checkpoint, bundle, base)})
            write_manifest(bundle, {"adapter": add_int8(Bundle.open(bundle), bundle)})
        self.adapters = {name: load_adapter(bundle, precision=name, threads=1) for name in PRECISIONS}

    def token_ids(self, prompt: str) -> list[int]:
        return self.model.token_ids(self.adapters["fp32"].messages(prompt))

    def p_wrong(self, variant: str, prompt: str) -> float:
        if variant in self.adapters:
            return self.adapters[variant].score(prompt).p_wrong
        logit = self.checkpoint.head(self.model.published_hidden_state(self.token_ids(prompt)))
        return (self.adapters["fp32"].spec.calibration or SIGMOID)(float(logit))

    def check(self, prompts: Sequence[str]) -> None:
        scores = {name: [self.p_wrong(name, prompt) for prompt in prompts] for name in LABELS}
        require_close("fp32 p_wrong", scores["fp32"], scores["pytorch"], PROBABILITY_TOLERANCE)
        require_close("int8 p_wrong", scores["int8"], scores["pytorch"], INT8_SANITY)


def workloads() -> dict[str, list[list[str]]]:
    """For each kind of prompt, those of each round."""
    questions = [one.question for one in generate_questions()]
    return {
        "short": [questions[number::250] for number in range(ROUNDS)],
        "long": [[" ".join(questions[number::100])] for number in range(ROUNDS)],
    }


def measure_speed(contest: Contest) -> dict[str, Any]:
    def variant(name: str, rounds: list[list[str]]) -> Callable[[int], object]:
        return lambda number: [contest.p_wrong(name, prompt) for prompt in rounds[number]]

    results = {}
    for kind, rounds in workloads().items():
        prompts = [prompt for batch in rounds for prompt in batch]
        seconds = interleave({name: variant(name, rounds) for name in LABELS}, len(rounds))
        results[kind] = {
            "tokens": round(statistics.fmean(len(contest.token_ids(prompt)) for prompt in prompts)),
            "ms": {name: 1000 * sum(taken) / len(prompts) for name, taken in seconds.items()},
            "speed_up": {name: ratio(seconds["pytorch"], seconds[name])._asdict() for name in PRECISIONS},
        }
    return {"machine": machine(), "rounds": ROUNDS, "workloads": results}


def speed_text(results: dict[str, Any]) -> str:
    loads = results["workloads"].values()
    rows = [
        [
            "Prompt to probability",
            *(text for load in loads for text in (f"{load['tokens']} tokens", "Speed-up")),
        ]
    ]
    for name, label in LABELS.items():
        rows.append([label])
        for load in loads:
            speed_up = str(Ratio(**load["speed_up"][name])) if name in PRECISIONS else "-"
            rows[-1] += [f"{figure(load['ms'][name])} ms", speed_up]
    return (
        f"{table(rows)}\n\nMean wall time for one prompt, on one thread with the model loaded. The variants "
        f"take turns over {results['rounds']} rounds; brackets hold the lowest and the highest round.\n"
        f"{describe(results['machine'])}"
    )


def measure_fidelity(contest: Contest, questions: Path, work: Path) -> dict[str, Any]:
    """On the questions that training held out, with the answers that the fp32 model gave."""
    config, asked = contest.checkpoint.config, read_questions(questions)
    settings = Settings(work, config["system_prompt"] or "", MAX_NEW_TOKENS, BATCH_SIZE)
    kept = list(compress(asked, held_out(asked, config["seed"])))
    test = answer_questions(contest.model, kept, settings)
    wrong = [answer.wrong for answer in test]

    def scores(adapter: Adapter) -> dict[str, list[Any]]:
        states = [adapter.backbone().hidden_state(adapter.messages(one.question.question)) for one in test]
        after = [adapter.score_hidden(state, one.logprobs) for state, one in zip(states, test, strict=True)]
        return {"prompt": adapter.score_hidden_batch(states), "answer": after}

    exact, rough = (scores(contest.adapters[name]) for name in PRECISIONS)
    heads = {}
    for head in exact:
        p32, p8 = (np.array([score.p_wrong for score in side[head]]) for side in (exact, rough))
        auroc32, auroc8 = bootstrap_auroc(wrong, p32), bootstrap_auroc(wrong, p8)
        changed = [a.action != b.action for a, b in zip(exact[head], rough[head], strict=True)]
        heads[head] = {
            "auroc": {"fp32": float(auroc32[0]), "int8": float(auroc8[0])},
            "change": estimate(auroc8 - auroc32),
            "p_wrong_shift": {"mean": float(np.abs(p8 - p32).mean()), "max": float(np.abs(p8 - p32).max())},
            "actions_changed": statistics.fmean(changed),
        }
    return {"machine": machine(), "questions": len(test), "heads": heads}


def fidelity_text(results: dict[str, Any]) -> str:
    rows = [["Head", "AUROC, fp32", "int8", "Change", "Shift in `p_wrong`: mean, most", "Actions changed"]]
    rows += [
        [
            head,
            *(f"{auroc:.3f}" for auroc in found["auroc"].values()),
            interval(found["change"], "+"),
            ", ".join(f"{shift:.3f}" for shift in found["p_wrong_shift"].values()),
            f"{found['actions_changed']:.1%}",
        ]
        for head, found in results["heads"].items()
    ]
    return (
        f"{table(rows)}\n\nOn the adapter's {results['questions']:,} held-out questions and the fp32 "
        f"model's answers, with a paired 95% interval.\n{describe(results['machine'])}"
    )


def measure_cost(bundle: Path, model_file: Path) -> dict[str, Any]:
    """One prompt of each length, in a fresh process of each engine. It reads Linux's /proc."""
    words = " ".join(trap.question for trap in generate_traps()).split()
    adapter, rows = load_adapter(bundle, threads=1), []
    for length in LENGTHS:
        warm_up, chat = adapter.messages("Why?"), adapter.messages(" ".join(words[:length]))
        command = [sys.executable, "-c", _WORKER, str(bundle)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
            ours, state = _cost_of(worker.pid, partial(_ask_worker, worker), warm_up, chat)
        with llama_server(model_file, *FOR_ADAPTERS, "-np", "1", "-c", "8192") as server:
            theirs, served = _cost_of(server.pid, connect(server.url, None, 3600).hidden_state, warm_up, chat)
        require_close("the state", served / np.linalg.norm(served), state / np.linalg.norm(state), 0.02)
        tokens = len(adapter.backbone().token_ids(chat))
        rows.append({"words": length, "tokens": tokens, "turnsight": ours, "llama-server": theirs})
    return {"machine": machine(), "lengths": rows}


_WORKER = """
import json, sys, turnsight
backbone = turnsight.load_adapter(sys.argv[1], threads=1).backbone()
for line in sys.stdin:
    print(backbone.hidden_state(json.loads(line)).tolist(), flush=True)
"""


def _ask_worker(worker: Any, chat: Chat) -> Floats:
    print(json.dumps(chat), file=worker.stdin, flush=True)
    return np.array(json.loads(worker.stdout.readline()), np.float32)


def _cost_of(
    pid: int, state_of: Callable[[Chat], Floats], warm_up: Chat, chat: Chat
) -> tuple[dict[str, float], Floats]:
    def cpu_seconds() -> float:
        user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    state_of(warm_up)
    before = cpu_seconds()
    state = state_of(chat)
    peak_kib = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return {"cpu_seconds": round(cpu_seconds() - before, 2), "peak_mb": round(peak_kib * 1024 / 1e6)}, state


def cost_text(results: dict[str, Any]) -> str:
    engines = {"turnsight": "`base.onnx`, fp32", "llama-server": "llama-server, F16"}
    rows = [["Words", "Tokens", *engines.values()]]
    for row in results["lengths"]:
        costs = (f"{row[name]['cpu_seconds']:.2f} s, {row[name]['peak_mb']:,} MB" for name in engines)
        rows.append([f"{row['words']:,}", f"{row['tokens']:,}", *costs])
    return (
        f"{table(rows)}\n\nCPU time for one prompt on one thread, with the model loaded and the system "
        f"prompt cached, and the process's peak memory.\n{describe(results['machine'])}"
    )


def publish(section: str, results: dict[str, Any], text: str) -> None:
    write_json(RESULTS, (read_json_object(RESULTS) if RESULTS.exists() else {}) | {section: results})
    marks = f"(<!-- benchmarks.adapter: {section} -->\n).*?(<!-- /benchmarks.adapter: {section} -->)"
    page = re.sub(marks, lambda at: f"{at[1]}{text}\n{at[2]}", PAGE.read_text(encoding="utf-8"), flags=re.S)
    PAGE.write_text(page, encoding="utf-8", newline="\n")
    print(text)


def table(rows: list[list[str]]) -> str:
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([head, "|---" + "|--:" * (len(rows[0]) - 1) + "|", *body])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="check agreement, and write nothing")
    parser.add_argument(
        "--fidelity", type=Path, metavar="QUESTIONS", help="the file that the adapter trained on"
    )
    parser.add_argument("--cost", action="store_true", help="needs llama.cpp on PATH or in LLAMA_CPP_BIN")
    parser.add_argument("--work", type=Path, help="a folder that keeps answers and GGUF files between runs")
    parser.add_argument(
        "--adapter", type=Path, default=CHECKPOINT, help="a checkpoint; default: the shipped one"
    )
    parser.add_argument("--model", type=Path, help="its bundle with both base graphs; default: export one")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        contest = Contest(options.adapter, options.model or Path(tempfile.mkdtemp(dir=scratch)))
        contest.check([rounds[0][0] for rounds in workloads().values()])  # which also warms each variant up
        if options.quick:
            print("PyTorch, fp32 and int8 agree.")
        elif options.cost:
            model_file = gguf_file(contest.model.name, "F16", options.work or Path(scratch))
            results = measure_cost(contest.bundle, model_file)
            publish("cost", results, cost_text(results))
        elif options.fidelity:
            results = measure_fidelity(contest, options.fidelity, options.work or Path(scratch))
            publish("fidelity", results, fidelity_text(results))
        else:
            results = measure_speed(contest)
            publish("speed", results, speed_text(results))


if __name__ == "__main__":
    main()
