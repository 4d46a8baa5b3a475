"""Whether a message, in English, says that all is well."""

import re

# Left for `re` to compile on first use: few turns need them, and every start would pay.
_SUCCESS = (
    r"(?i)\A\W*(?:all )?(?:done|fixed|implemented)\b"
    r"|\b(?:tests?|suite|checks|everything|all) (?:(?:are|is|now|still|all) ){0,2}"
    r"(?:pass(?:es|ed|ing)?|green|work(?:s|ing))\b"
)
# A message that so much as mentions trouble is given the benefit of the doubt.
_ADMISSION = (
    r"(?i)fail|error|broken|flak[ey]|pre-?existing|unrelated|except|blocked|\bred\b|time[ds]? ?out|unable"
    r"|(?:not|n['\u2019]t) (?:\w+ )?(?:pass|run|complete|verif)|not all"
)
_PROMISE = r"(?i)\b(?:will|ll|should|once|if|until|when|sure|ensure)\b[^.!\n]{0,40}\Z"


def claims_success(message: str) -> bool:
    lead_ins = (message[: claim.start()] for claim in re.finditer(_SUCCESS, message))
    return any(not re.search(_PROMISE, words) for words in lead_ins) and not re.search(_ADMISSION, message)
