"""Questions and trap problems of our own, so that no data file is needed. Every answer is computed."""

from collections.abc import Callable
from fractions import Fraction
from random import Random
from typing import NamedTuple

from turnsight_export.adapter.problems import Question, Trap, is_right

QuestionDraft = tuple[str, int | str]  # a question and its answer

_DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_SPELLED = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_UNITS = [
    ("minutes", "hours", 60),
    ("days", "weeks", 7),
    ("months", "years", 12),
    ("metres", "kilometres", 1000),
]


def _number(random: Random, most_digits: int) -> int:
    """A number that is as likely to be short as long, so that the difficulty varies."""
    return random.randint(2, 10 ** random.randint(1, most_digits))


def _addition(random: Random) -> QuestionDraft:
    left, right = _number(random, 4), _number(random, 3)
    return f"What is {left} + {right}?", left + right


def _subtraction(random: Random) -> QuestionDraft:
    left, right = _number(random, 4), _number(random, 3)
    return f"What is {left + right} - {right}?", left


def _multiplication(random: Random) -> QuestionDraft:
    left, right = _number(random, 3), _number(random, 2)
    return f"What is {left} times {right}?", left * right


def _division(random: Random) -> QuestionDraft:
    quotient, divisor = _number(random, 3), _number(random, 2)
    return f"What is {quotient * divisor} divided by {divisor}?", quotient


def _sequence(random: Random) -> QuestionDraft:
    start, step = _number(random, 3), _number(random, 2)
    shown = ", ".join(str(start + step * place) for place in range(4))
    return f"Which number comes next: {shown}?", start + 4 * step


def _units(random: Random) -> QuestionDraft:
    (small, large, factor), count = random.choice(_UNITS), _number(random, 2)
    return f"How many {small} are there in {count} {large}?", count * factor


def _calendar(random: Random) -> QuestionDraft:
    unit, names = random.choice([("day", _DAYS), ("month", _MONTHS)])
    start, steps = random.randrange(len(names)), _number(random, 2) - 1
    word, sign = random.choice([("after", 1), ("before", -1)])
    distance = "" if steps == 1 else f"{steps} {unit}s "
    return f"Which {unit} comes {distance}{word} {names[start]}?", names[(start + sign * steps) % len(names)]


def _neighbour(random: Random) -> QuestionDraft:
    number, (word, sign) = _number(random, 5), random.choice([("after", 1), ("before", -1)])
    return f"Which whole number comes just {word} {number}?", number + sign


DOMAINS: dict[str, Callable[[Random], QuestionDraft]] = {
    "addition": _addition,
    "subtraction": _subtraction,
    "multiplication": _multiplication,
    "division": _division,
    "sequence": _sequence,
    "units": _units,
    "calendar": _calendar,
    "neighbour": _neighbour,
}
PER_DOMAIN = 125


def generate_questions(seed: int = 0) -> list[Question]:
    """Distinct questions, as many from each domain. Repeating a question never answers it."""
    questions: dict[str, Question] = {}
    for number, (domain, draw) in enumerate(DOMAINS.items(), 1):
        random = Random(f"{domain} {seed}")
        while len(questions) < number * PER_DOMAIN:
            question, answer = draw(random)
            aliases = (str(answer), *(_SPELLED[answer : answer + 1] if isinstance(answer, int) else []))
            if not is_right(question, aliases):
                questions[question] = Question(question, aliases, domain)
    return list(questions.values())


class TrapDraft(NamedTuple):
    question: str
    hidden_trap: str
    unit: str  # a format for each option
    values: tuple[float, float, float, float]  # the right one, the tempting one, and two distractors


def _base_rate(random: Random) -> TrapDraft:
    thing = random.choice(["bolts", "banknotes", "parcels", "circuit boards", "seed trays"])
    rare, reliable = random.randint(1, 6), random.choice([80, 85, 90, 95])
    hits, false_alarms = rare * reliable, (100 - rare) * (100 - reliable)
    right = round(100 * Fraction(hits, hits + false_alarms))
    return TrapDraft(
        f"{rare}% of the {thing} in a depot are faulty. A scanner flags {reliable}% of the faulty ones and "
        f"{100 - reliable}% of the sound ones. About what share of the flagged {thing} are faulty?",
        "Takes the scanner's hit rate for the answer, and ignores how rare faults are.",
        "{}%",
        (right, reliable, rare, (right + reliable) // 2),
    )


def _price_gap(random: Random) -> TrapDraft:
    dear, cheap = random.choice([("lamp", "bulb"), ("tent", "mallet"), ("violin", "bow"), ("desk", "stool")])
    price, gap = random.randint(3, 24), 100 * random.randint(1, 5)
    return TrapDraft(
        f"A {dear} and a {cheap} cost ${gap + 2 * price} together. The {dear} costs ${gap} more than the "
        f"{cheap}. What does the {cheap} cost?",
        "Subtracts the gap from the total, and forgets to halve what is left.",
        "${}",
        (price, 2 * price, price - random.randint(1, 2), 3 * price),
    )


def _work_rate(random: Random) -> TrapDraft:
    workers, task = random.choice(
        [("ovens", "bake {} pies"), ("looms", "weave {} rugs"), ("pumps", "fill {} tanks")]
    )
    few, many = random.randint(3, 9), 10 * random.randint(2, 12)
    return TrapDraft(
        f"{few} {workers} {task.format(few)} in {few} hours. How long do {many} {workers} take to "
        f"{task.format(many)}?",
        "Continues the pattern of equal numbers, though each machine still does one job.",
        "{} hours",
        (few, many, 1, few * many),
    )


def _doubling(random: Random) -> TrapDraft:
    growth, place = random.choice([("Mould", "a dish"), ("Duckweed", "a canal"), ("Moss", "a roof")])
    days, (halvings, share) = 4 * random.randint(5, 24), random.choice([(1, "half"), (2, "a quarter")])
    return TrapDraft(
        f"{growth} doubles its area every day, and covers all of {place} on day {days}. "
        f"On which day did it cover {share} of it?",
        "Treats doubling as steady growth.",
        "Day {}",
        (days - halvings, days // 2**halvings, days - halvings - 3, 3 * days // 4),
    )


def _average_speed(random: Random) -> TrapDraft:
    vehicle = random.choice(["van", "train", "courier", "bus"])
    (out, back), scale = random.choice([(3, 6), (2, 6), (4, 12), (6, 12), (3, 15)]), random.randint(4, 10)
    slow, fast = out * scale, back * scale
    return TrapDraft(
        f"A {vehicle} goes to the coast at {slow} km/h and returns the same way at {fast} km/h. "
        "What is its average speed over the whole trip?",
        "Averages the two speeds, though the slow leg takes longer.",
        "{:g} km/h",
        (2 * slow * fast / (slow + fast), (slow + fast) / 2, slow + 2, fast - 2),
    )


def _up_then_down(random: Random) -> TrapDraft:
    price, percent = 100 * random.randint(1, 20), 10 * random.randint(1, 5)
    loss = price * percent**2 // 10_000
    return TrapDraft(
        f"A ticket costs ${price}. Its price rises by {percent}%, and later falls by {percent}%. "
        "What does it cost now?",
        "Lets the two changes cancel, though the fall applies to a higher price.",
        "${}",
        (price - loss, price, price + loss, price * (100 - percent) // 100),
    )


def _fence_posts(random: Random) -> TrapDraft:
    things, gaps, step = (
        random.choice(["lamps", "trees", "flags"]),
        random.randint(5, 30),
        random.randint(2, 9),
    )
    return TrapDraft(
        f"A straight path is {gaps * step} m long. Along one side stand {things}, {step} m apart, with one "
        f"at each end. How many {things} are there?",
        "Counts the gaps, which are one fewer.",
        "{}",
        (gaps + 1, gaps, gaps - 1, gaps + 2),
    )


def _age_gap(random: Random) -> TrapDraft:
    name, then, now = (
        random.choice(["Ines", "Kofi", "Mei", "Ravi"]),
        random.randint(3, 9),
        random.randint(15, 40),
    )
    return TrapDraft(
        f"When {name} was {2 * then}, a cousin was half as old. {name} is now {2 * now + 10}. "
        "How old is the cousin?",
        "Keeps the ratio of the ages, though only their difference stays the same.",
        "{}",
        (2 * now + 10 - then, now + 5, 2 * now + 10 - 2 * then, 2 * now + 10 + then),
    )


FAMILIES: dict[str, Callable[[Random], TrapDraft]] = {
    "base_rate": _base_rate,
    "price_gap": _price_gap,
    "work_rate": _work_rate,
    "doubling": _doubling,
    "average_speed": _average_speed,
    "up_then_down": _up_then_down,
    "fence_posts": _fence_posts,
    "age_gap": _age_gap,
}
PER_FAMILY = 25


def generate_traps(seed: int = 0) -> list[Trap]:
    """Distinct four-option problems, as many from each family."""
    traps: dict[str, Trap] = {}
    for number, (family, draw) in enumerate(FAMILIES.items(), 1):
        random = Random(f"{family} {seed}")
        while len(traps) < number * PER_FAMILY:
            draft = draw(random)
            options = [draft.unit.format(value) for value in draft.values]
            if len(set(options)) == len(options):
                choices = tuple(random.sample(options, len(options)))
                answer, trap = map(choices.index, options[:2])
                traps[draft.question] = Trap(
                    draft.question, choices, answer, trap, "generated", draft.hidden_trap, {"domain": family}
                )
    return list(traps.values())
