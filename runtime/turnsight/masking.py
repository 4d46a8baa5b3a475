"""Hides what looks like a credential. It matches patterns, so it can miss some secrets.

Every pattern is bounded, or possessive from the start of a word, so the time is linear in the text.
"""

import re
from itertools import pairwise

from turnsight.trace.text import CLIP_MARK

MASK = "[masked]"

_PREFIXES = (
    "sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|AIza|ya29\\.|GOCSPX-"
    "|hf_|npm_|pypi-|gsk_|xai-|dop_v1_|shpat_|sbp_|lin_api_|SG\\."
)
_NAMES = "pass(?:word|wd|phrase)|[_-]pass|[_-]pwd|secret|token|credentials?|[_-]key|(?:api|access|secret)key"
# Code and instructions often have a variable, a placeholder, a type or a keyword where a secret would be.
_LOOKUP = r"\$\(|\$\{\{|\$\{\w{1,64}+(?::[?-])?\}|(?:process\.)?env\.[A-Z]|os\.(?:environ|getenv)"
_PLACEHOLDER = r"\$[A-Z_]{2,64}+|<[a-z -]{1,32}+>|\.\.\.|\u2026|[?-]\}"
_KEYWORD = "str|[Ss]tring|bool(?:ean)?|true|false|null|None|await|read|write"
_END = r"""[,;)]?+(?:[\s"'`]|\Z)"""
_STAND_IN = rf"""(?-i:["'`]?+(?:{_LOOKUP}|(?:{_PLACEHOLDER}){_END})|(?:{_KEYWORD}){_END})"""
_VALUE = rf"(?!{_STAND_IN})" r"""(?:"[^"\n]{1,512}+"|'[^'\n]{1,512}+'|["'`]?+[^\s"'`]++)"""
_CLIPPED = re.escape(CLIP_MARK)
# Pasted output may have a colour's code, or a spelled-out line break, right before a word.
_START = r"(\[[0-9;]{0,16}m|\\[nrt]|(?<![A-Za-z0-9]))"
# In `http://localhost:80?to=a@b`, the colon comes before a port and not before a password.
_NO_PORT = r"""(?:(?<!http://)(?<!https://)(?<!ws://)|(?![\w.-]{1,256}+:\d{1,5}+[?#,;"'`)\]>]))"""

# Whatever a pattern captures is the context that gave the secret away, and stays.
_PATTERNS = (
    r"()-----BEGIN [A-Z ]{0,24}PRIVATE KEY(?: BLOCK)?-----(?s:.*?)(?:-----END [A-Z ]{1,48}-----|\Z)",
    rf"({_CLIPPED})[A-Za-z0-9+/=\s]*+-----END [A-Z ]{{0,24}}PRIVATE KEY(?: BLOCK)?-----",
    rf"(://{_NO_PORT}[^\s/:@?#\[]{{0,256}}+:)[^\s/]{{1,256}}(?=@)",
    r"(://)[\w-]{16,256}+(?=@)",
    r"(?i)(authorization[\"']?[ \t]{0,8}[:=][ \t]{0,8}[\"']?(?:bearer|basic|token) )[\w.~+/=-]++",
    r"(\b[Bb]earer )[\w.~+/=-]{16,}+",
    rf"{_START}(?<![_-])eyJ[\w-]{{8,}}+\.[\w-]{{8,}}+\.[\w-]*+",
    rf"{_START}(?:{_PREFIXES})[\w-]{{16,}}+(?:\.[\w-]{{16,}}+)*+",
    r"()(?<![A-Z0-9])A[KS]IA[A-Z0-9]{16}(?![A-Z0-9])",
    r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]++",
    rf"(?i)((?:{_NAMES})(?:\\?[\"'`]|\*\*)?[ \t]{{0,32}}(?::=|=>|=(?!=)|:(?!:))[ \t]{{0,32}}){_VALUE}",
    rf"(?i)(--(?:password|secret|token|api-key) )(?!-){_VALUE}",
    rf"(\b(?:mysql|mariadb)[^\n|;&]{{0,128}}? -p){_VALUE}",
    r"(?i)(\bcookie[\"']?: ?[\"']?)[\w.-]{1,128}+=[^\n\"']++",
    r"(?i)(\bpassword is )(?=\S{0,64}\d)\S++",
)
# `-u` also takes a time format, a Unix user and group, a URL or a remote path.
_USER_OPTION = rf"""((?<!\S)(?:-u|--user) ["']?+(?![+%]|\$\()[^\s:]{{1,64}}+:)(?!//|{_STAND_IN})[^\s"']++"""
_PROGRAM = r"\b(?:curl|date|docker|podman|git|rsync|scp|sudo|sort|diff|cp)(?= )"
_COMMAND_CHARS = 200
_LONG_WORD = r"[A-Za-z0-9+/_-]{32,}+={0,2}"
_CUT_WORDS = rf"(?a)(?<![\w+/-])[\w+/-]*+{_CLIPPED}[\w+/-]*+"
_GIT_HASH_LENGTH = 40


def mask(text: str) -> str:
    """Hide keys, tokens and passwords. Do this before you shorten a text: half a key does not match."""
    for pattern in _PATTERNS:  # compiled on first use, and kept by `re`
        text = re.sub(pattern, rf"\g<1>{MASK}", text)
    text = re.sub(_USER_OPTION, _mask_user_option, text)
    text = re.sub(_CUT_WORDS, CLIP_MARK, text)  # a reader clips a long message before it gets here
    return re.sub(_LONG_WORD, lambda word: MASK if _looks_random(word[0]) else word[0], text)


def _mask_user_option(option: re.Match[str]) -> str:
    before = option.string[max(option.start() - _COMMAND_CHARS, 0) : option.start()]
    programs = re.findall(_PROGRAM, re.split(r"[|;&`]|(?<!\\)\n", before)[-1])
    takes_no_password = programs and "curl" not in programs
    return option[0] if takes_no_password and "login" not in before else option[1] + MASK


def _looks_random(word: str) -> bool:
    """Names and paths stay in one class of character for several letters; random text seldom does."""
    if re.fullmatch("[0-9a-f]++", word):
        return len(word) != _GIT_HASH_LENGTH
    classes = [(letter.isupper(), letter.isdigit()) for letter in word if letter.isalnum()]
    changes = sum(before != after for before, after in pairwise(classes))
    return len(set(classes)) == 3 and changes > 0.45 * len(word)
