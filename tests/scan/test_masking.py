import pytest

from turnsight.masking import MASK, mask
from turnsight.scoring.table import excerpt
from turnsight.trace.text import CLIP_MARK, clip

BODY = "abcdefghij0123456789"  # joined to its prefix at run time, or secret scanners would object
PEM = "-----{} RSA PRIVATE" + " KEY-----"


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        *(("use {} now", prefix + BODY) for prefix in ("sk-ant-api03-", "ghp_", "xoxb-", "hf_", "sk_live_")),
        ("\x1b[1;32m{}\x1b[0m", "ghp_" + BODY),
        ('"keys:\\n{}"', "sk-" + BODY),
        ("\x1b[32m{}", f"eyJ{BODY}.{BODY}.{BODY}"),
        (f"a {CLIP_MARK}{{}} b", f"rest\nof/the+body\n{PEM.format('END')}"),
        ("id {}.", "AKIA" + BODY[:16].upper()),
        ("jwt {} ok", f"eyJ{BODY}.{BODY}.{BODY}"),
        ("a\n{}\nb", f"{PEM.format('BEGIN')}\nbody\n{PEM.format('END')}"),
        ("cut short: {}", f"{PEM.format('BEGIN')}\nbody"),
        ("postgres://me:{}@db/shop", "p@ss:word"),
        ("https://{}@example.com/repo", BODY),
        ("export DB_PASSWORD={} && run", "hunter2"),
        ('{{"apiKey": {}, "b": 1}}', '"two words"'),
        ("client_secret: {}\nport: 1", "abc"),
        ("mysql --password {} shop", "hunter2"),
        ("mysqldump -u root -p{} shop", "hunter2"),
        ("curl -H 'Cookie: {}' example.com", "theme=dark; sid=abc"),
        ("curl -u me:{} example.com", "hunter2"),
        ("docker exec web curl -s \\\n  -u 1000:{} example.com", "1234"),
        ("date; fetch --user me:{} example.com", "hunter2"),
        ("https://me:{}@example.com", "1234"),
        ("postgres://me:{}@db", "1234#x"),
        ("password={}", "$ecret"),
        ("password={}", "$2b$12$abc"),
        ("password: {}", "true-horse"),
        ("password: {}", '"true horse battery"'),
        ("password={}", "${PASSWORD:-hunter2}"),
        ("-H 'Authorization: Basic {}'", "bWU6cHc="),
        ("the password is {} ok", "hunter2"),
        ("bare {} word", "q7Zr2LmX9vB4nK8pW3tY6cJ1hF5dS0gA"),
        ("bare {} hex", "0123456789abcdef" * 2),
    ],
)
def test_a_secret_goes_and_its_context_stays(around, secret):
    assert mask(around.format(secret)) == around.format(MASK)


@pytest.mark.parametrize(
    "text",
    [
        "see src/components/UserProfile2/SettingsPanel/index.tsx",
        "the task-management-system-for-everyone branch, max_tokens: 400",
        "http://localhost:3000/@me, if token == other, the password is wrong",
        "mysql -u root -p shop && mkdir -pv out, then the cookie: it never expires",
        "date -u +%H:%M:%S, or date -u '+%F %H:%M', or pass -u +%H:%M",
        "docker run -u 1000:1000 img; docker run --user $(id -u):$(id -g) img; rsync -u host:/srv .",
        "fetch -u http://localhost:8000/a",
        "http://localhost:8080?format=%H:%M&notify=ops@example.com",
        'https://example.com?at=10:30&to=a@example.com ["http://localhost:3000","a@example.com"]',
        "export API_KEY=<your-key> GH_TOKEN=$GH_TOKEN TOKEN=$(pass show a) AUTH_SECRET=... X=${API_KEY:?}",
        "def login(secret: str, has_token: bool) with id-token: write and const token = await sign()",
        'apiKey: process.env.API_KEY, password: "${{ secrets.PASSWORD }}"',
        "commit " + "0123456789" * 4,
        "session 7c1e5a20-4b9d-4f0e-9a31-5d2f6c8e1b47",
    ],
)
def test_ordinary_text_stays(text):
    assert mask(text) == text


def test_a_key_that_an_excerpt_would_cut_is_masked_first():
    assert "abc" not in excerpt("x" * 85 + " ghp_" + BODY * 2)


@pytest.mark.parametrize("around", ["a" * 10 + " {} " + "b " * 50, "a " * 50 + "{} " + "b " * 12])
def test_a_key_that_a_reader_has_cut_leaves_no_half(around):
    clipped = clip(around.format("ghp_" + "Z" * 36), 60)
    assert "Z" in clipped
    assert "Z" not in mask(clipped)


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    [
        *("a", "eyJaaaaaaaaa-", "://a:", 'token="', " ", PEM.format("BEGIN"), "-u a", CLIP_MARK),
        *("\\neyJaaaaaaaa", "mysql ", "cookie:a", "token=$"),
    ],
)
def test_text_made_to_backtrack_is_got_through(unit):
    """At a megabyte, quadratic time would be hours."""
    assert mask("start " + unit * (1_000_000 // len(unit))).startswith("start ")
