"""How likely a sentence is worth a line in an instruction file.

The bundle's head also rises for plans, for wishes about the product and for statements about the code. So a
logistic model weighs it against the sentence's form. `turnsight_export.training.rules` fits the weights.
"""

import re
from functools import cache
from importlib.resources import files
from itertools import pairwise
from math import exp, log, sqrt

import msgspec

WEIGHTS_FILE = "weights.json"

_FILLER = (
    r"(?:(?:ok(?:ay)?|yes|yeah|yep|no,|also|and|but|so|oh|hmm+|btw|again|basically|please|pls|note|fyi|just"
    r"|actually)\b[ ,:]*+)*+"
)
_START, _CLAUSE = rf"^{_FILLER}", rf"(?:^|[,;:-] |\b(?:and|but|also|please|so) ){_FILLER}"
_INFLECTED = r" \w+(?:[^s\W]s|[^e\W]ed)\b"  # "never runs" describes, and "never run" instructs
_CUES = {
    "commands always": rf"{_CLAUSE}(?:never|always|don'?t ever)\b(?!{_INFLECTED})",
    "forbids": rf"{_CLAUSE}(?:don'?t|do not|avoid|stop \w+ing|no more)",
    "reminds": rf"make sure|{_CLAUSE}(?:ensure|remember|don'?t forget|keep in mind)",
    "says how": rf"{_CLAUSE}(?:use|prefer|follow|stick to|keep|run|write|ask|verify|only)",
    "lasts": r"from (?:now|here) on|(?:going|moving) forward|(?:any|in|in the) future|next time|told you"
    r"|how many times|as a rule|conventions?|standards?|habit|this (?:repo\w*|project|codebase)",
    "lasts, in other languages": r"siempre|sempre|nunca|a partir de a\w+ra|pra frente|toujours|jamais"
    r"|désormais|immer|nie|ab jetzt|всегда|никогда|впредь"
    r"|\w*(?:今後|これから|必ず|以后|以後|一律|每次|항상|앞으로)\w*",
    "recurs": r"whenever|wherever|(?:every|each|any) ?time|unless|before (?:\w+ing|you)|(?:when|if) you"
    r"|(?:after|for|with|on) (?:each|every|any)|where (?:possible|we can|you can)",
    "contrasts": r"instead|rather than|over|\w+, (?:not|no|never)",
    "addresses": r"you|your|yourself|me",
    "obliges": r"should|must|needs? to|ha(?:ve|s) to",
    "about git": r"commit\w*|push\w*|prs?|pull requests?|branch\w*|merg\w+|rebas\w+|squash\w*|main|master"
    r"|worktrees?|git|changelog|changesets?",
    "about checks": r"tests?|testing|tdd|lint\w*|ci|verify|coverage|formatter|typecheck",
    "about style": r"comments?|docstrings?|docs|documentation|naming|imports?|dependenc\w+|secrets?|english"
    r"|emojis?|style|code|codebase",
    "about talk": r"ask\w*|tell\w*|assum\w+|guess\w*|claim\w*|answers?|reply|explain\w*",
    "about the product": r"users?|pages?|buttons?|screen|show\w*|display\w*|click\w*|ui|view|tab|title"
    r"|default|app|feature|sessions?|data|command|returns?|errors?",
    "points": r"(?:this|here)(?! repo| project| codebase| on\b)|these|those|that one|there|above"
    r"|the (?:same|other)",
    "refers back": r"it|them|they|that",
    "opens with a thing": rf"{_START}(?:the|this|that|these|its?|there|they|an?|if|when|which|because"
    r"|otherwise|since)",
    "describes": rf"is|are|was|were|has|does|did|(?:does|did|is)n'?t|will|would|can"
    rf"|(?:never|always|only){_INFLECTED}",
    "hedges": r"i (?:think|guess|wonder|feel)|maybe|perhaps|probably|might|could|consider|hmm+|idk|imo",
    "for now": r"(?<!from )now|today|tomorrow|yet|this (?:time|one|pr|branch|session|case|commit|issue|task"
    r"|plan|change)",
    "in a sequence": r"first|then|next(?! time)|again|once|currently|later|still",
    "names a place": r"\d+|https?|\w+/\w+/\w+|(?<=@)\w+|\w+\.[a-z]{1,4}",
    "asks": rf"{_START}(?:why|what|how|can|could|should|is|are|did|does)",
    "english": r"the|and|is|are|to|of|that|this|with|it|we|you|for|use|not|don'?t|always|never|should",
}
# The weights underrate a short command in words that they never saw, such as "never skip the hooks".
_PLAIN_COMMAND = (
    rf"{_START}(?:never|always)(?!{_INFLECTED}) (?!mind\b|\w+ing\b|.*\b(?:this|that|now|today)\b)"
)
_PLAIN_COMMAND_FROM, _PLAIN_COMMAND_CONFIDENCE = 0.05, 0.5
_MARGIN = 1e-4  # keeps the logit of 0 and of 1 finite


@cache
def weights() -> dict[str, float]:
    return msgspec.json.decode((files(__package__) / WEIGHTS_FILE).read_bytes(), type=dict[str, float])


def confidence(sentence: str, p_standing: float, p_context: float) -> float:
    """`p_context` is `p_standing` of the passage around the sentence."""
    values = features(sentence, p_standing, p_context)
    weighed = 1 / (1 + exp(-sum(weights().get(name, 0) * value for name, value in values.items())))
    if min(p_standing, p_context) >= _PLAIN_COMMAND_FROM and re.match(
        _PLAIN_COMMAND, sentence, re.IGNORECASE
    ):
        return max(weighed, _PLAIN_COMMAND_CONFIDENCE)
    return weighed


def features(sentence: str, p_standing: float, p_context: float) -> dict[str, float]:
    """The name of a word or of a pair of words starts with `=`."""
    text = sentence.lower().replace("\u2019", "'")
    words = re.findall(r"\w+|[`?\u2014]", text.replace("'", ""))
    terms = dict.fromkeys([*words, *map(" ".join, pairwise(["^", *words]))])
    return {
        "bias": 1,
        "head": _logit(p_standing),
        "context": _logit(p_context),
        "length": log(len(sentence.encode()) / 60),
        **{name: 1 for name, cue in _CUES.items() if re.search(rf"\b(?:{cue})\b", text)},
        **{f"={term}": 1 / sqrt(len(terms)) for term in terms},
    }


def _logit(p: float) -> float:
    return log((p + _MARGIN) / (1 - p + _MARGIN))
