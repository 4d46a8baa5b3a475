"""The results that the Python and the JavaScript runtime must both give, for each shipped bundle.

This writes them again, with the tables of names that the JavaScript package takes from Python. Run it
from the repository's root after a change to a bundle, to those tables or to `live_cases.py`:

    PYTHONPATH=tests .venv/bin/python -m reference.live

With a folder and bundles as arguments, it writes their results there.
"""

import gzip
import json
import re
import sys
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import numpy as np

import turnsight
from reference.live_cases import CONVERSATIONS, MESSAGES, REFUSED
from turnsight.readers import calls
from turnsight.readers.formats import claude_prompts, claude_tools, codex_prompts, codex_tools, messages
from turnsight.scoring.language import UNCUT, Language, MessageOutputs, prose_tokens
from turnsight.scoring.tokenizer import Tokenizer
from turnsight.trace import tools
from turnsight.trace.text import well_formed

FOLDER = Path(__file__).resolve().parent
ROOT = FOLDER.parents[1]
BUNDLES = sorted((ROOT / "onnx_models").glob("turnsight-*"))
TABLES = ROOT / "runtime" / "js" / "src" / "tables.ts"

TOLERANCE = 1e-4
# The int8 transformer rounds its activations, so a last-bit difference between two CPUs, or two builds of
# ONNX Runtime, can change a rounding and grow. docs/javascript.md has the measurements behind these limits.
INT8_TRANSFORMER_TOLERANCE = {"largest": 0.1, "mean": 0.002}
SCORE_FIELDS = (
    *("session_id", "agent", "model", "turn", "time", "p_correction", "kinds", "interrupted"),
    *("prompt_missing", "events", "ending", "request_type", "p_standing", "interjections"),
)


def results(model, conversations, texts):
    """The reading and the forecast after each push, and the reading of each text alone."""
    found = {"readings": [_reading(model.read(well_formed(text))) for text in texts], "conversations": {}}
    for name, items in conversations.items():
        live = model.conversation(name)
        steps = [{"reply": _reading(live.push(item)), "score": _score(live.score())} for item in items]
        found["conversations"][name] = steps
    return found


def token_ids(bundle, texts):
    spec = json.loads((bundle / "hindsight.json").read_bytes()).get("language")
    tokenize = Tokenizer.from_file(bundle / "tokenizer.json", UNCUT)
    found = {"tokenizer.json": [tokenize(text) for text in texts]}
    if spec:
        tokenize = Tokenizer.from_file(bundle / "text_tokenizer.json", UNCUT)
        found["text_tokenizer.json"] = [tokenize(text) for text in texts]
        found["prose"] = [prose_tokens(text, tokenize, *spec["message_tokens"]) for text in texts]
    return found


def load(bundle, precision, transformer=None):
    """The model. Its transformer gives the logits in `transformer`, and adds there those that it computes."""
    if transformer is None:
        return turnsight.load(bundle, precision=precision, threads=1)

    def stored(name, compute):
        def logits(language, text):
            if text not in transformer[name]:
                transformer[name][text] = compute(language, text).tolist()
            return np.array(transformer[name][text], np.float32)

        return logits

    compute_message = Language._message
    message = stored("message", lambda language, text: compute_message(language, text).logits)
    with patch.multiple(
        Language,
        _message=lambda language, text: MessageOutputs(message(language, text), np.zeros(1, np.float32)),
        _answer=stored("answer", Language._answer),
    ):
        return load(bundle, precision)


def reference_of(bundle, conversations=CONVERSATIONS, texts=MESSAGES):
    config = turnsight.load(bundle).config
    by_precision = {}
    for precision in config.precisions:
        transformer = {"message": {}, "answer": {}} if config.language and precision == "int8" else None
        found = results(load(bundle, precision, transformer), conversations, texts)
        by_precision[precision] = {"results": found, "transformer": transformer}
    return {
        "tolerance": TOLERANCE,
        "int8_transformer_tolerance": INT8_TRANSFORMER_TOLERANCE,
        "conversations": conversations,
        "texts": texts,
        "refused": REFUSED,
        "token_ids": token_ids(bundle, texts),
        "precisions": by_precision,
    }


def tables():
    claude, codex = claude_prompts.WRAPPERS, codex_prompts.WRAPPERS
    values = {
        "COMMON_TOOLS": tools._TOOLS_BY_OP,
        "AGENT_TOOLS": calls._TOOLS_BY_OP,
        **{name: getattr(calls, f"_{name}") for name in ("OTHER_PATHS", "OLD", "NEW", "PATCH", "ERRORS")},
        "TOOL_OUTPUT": messages._TOOL_OUTPUT,
        "REJECTIONS": claude_tools.REFUSED_BY_PERSON,
        **{
            name: getattr(claude_tools, f"_{name}")
            for name in ("REFUSED_WITH_WORDS", "NOTE_AFTER_FEEDBACK", "IMAGE_AS_FEEDBACK", "LEFT_QUESTIONS")
        },
        "CONTEXT_TAGS": claude.blocks + codex.blocks,
        "NOTICE_STARTS": claude.prefixes + codex.prefixes,
        "NOTICES": claude.messages + codex.messages,
    }
    lines = [f"export const {name} = {json.dumps(value, indent=2)};\n" for name, value in values.items()]
    patterns = {"QUEUED": messages._QUEUED.pattern, "FEEDBACK": claude_tools._FEEDBACK.pattern}
    for name in ("REASON_FOLLOWS", "BY_PERSON", "BY_POLICY"):  # Python matches these only at the start
        patterns[name] = f"^(?:{getattr(codex_tools, f'_{name}').pattern})"
    lines += [f"export const {name} = {_regexp(pattern)};\n" for name, pattern in patterns.items()]
    heading = "// tests/reference/live.py writes this file from the Python tables. Do not edit it.\n\n"
    return heading + "".join(lines)


def reference_path(bundle, folder=FOLDER):
    return folder / f"live-{bundle.name}.json.gz"


def _regexp(pattern):
    """The pattern for JavaScript, which has no possessive quantifiers and spells the end of the text `$`."""
    source = re.sub(r"(?<=[*+])\+", "", pattern).replace(r"\Z", "$")
    return f'new RegExp({json.dumps(source)}, "s")'


def _reading(reply):
    return reply and {name: value for name, value in asdict(reply).items() if name != "line"}


def _score(score):
    if score is None:
        return None
    interjections = [_reading(reading) for reading in score.interjections]
    return {name: getattr(score, name) for name in SCORE_FIELDS} | {"interjections": interjections}


def main(folder=FOLDER, *bundles):
    TABLES.write_text(tables(), encoding="utf-8")
    for bundle in map(Path, bundles or BUNDLES):
        content = json.dumps(reference_of(bundle)).encode()
        reference_path(bundle, Path(folder)).write_bytes(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
