"""Builds repositories as Entire leaves them, with made-up conversations in Claude Code's format."""

import hashlib
import json
import subprocess
from datetime import UTC, datetime

BRANCH = "entire/checkpoints/v1"
PROJECT = "/home/ada/shop"
MORNING = int(datetime(2026, 3, 10, 9, tzinfo=UTC).timestamp())


def git(*arguments, input=None):
    return subprocess.run(["git", *arguments], input=input, check=True, capture_output=True).stdout.decode()


def commit(ref, message, files=None, time=0):
    def data(text):
        return f"data {len(text.encode())}\n{text}\n"

    stream = f"commit {ref}\ncommitter A <a@example.com> {time} +0000\n{data(message)}"
    stream += f"from {ref}^0\n" if git("for-each-ref", ref) else ""
    for path, text in (files or {}).items():
        stream += f"D {path}\n" if text is None else f"M 644 inline {path}\n{data(text)}"
    git("fast-import", "--quiet", input=stream.encode())
    if files and ref == "refs/heads/main":
        git("read-tree", ref)


def store(checkpoint, files):
    root = f"{checkpoint[:2]}/{checkpoint[2:]}/"
    commit(f"refs/heads/{BRANCH}", "Checkpoint", {root + path: text for path, text in files.items()})


class Chat:
    """Each method adds records, ten seconds apart, and returns the chat."""

    def __init__(self, id, project=PROJECT, subagent=False, start=MORNING):
        self.id, self.project, self.subagent, self.time = id, project, subagent, start
        self.lines, self.checkpoint = [], None

    @property
    def text(self):
        return "".join(self.lines)

    def ask(self, words):
        return self._add("user", words)

    def say(self, words):
        return self._add("assistant", [{"type": "text", "text": words}])

    def call(self, command):
        return self._call("Bash", {"command": command})

    def result(self, output, error=False):
        block = {"type": "tool_result", "tool_use_id": self._call_id, "content": output, "is_error": error}
        return self._add("user", [block])

    def run(self, command, failing=False):
        return self.call(command).result("1 failed, 8 passed" if failing else "9 passed", failing)

    def edit(self, *paths, refused=False):
        for path in paths:
            whole = path if path.startswith(("/", "~", "c:", "..")) else f"{self.project}/{path}"
            self._call("Edit", {"file_path": whole, "old_string": "old", "new_string": "new"})
            self.result("<tool_use_error>No match</tool_use_error>" if refused else "Updated.", refused)
        return self

    def commit(self, subject, files, *, copy=None, ulid=None, time=None, **metadata):
        """Commits `files` now, with a checkpoint that holds this chat, or else `copy`."""
        self.checkpoint = ulid or hashlib.sha256(subject.encode()).hexdigest()[:12]
        message = f"{subject}\n\nEntire-Checkpoint: {self.checkpoint}\n"
        contents = files if isinstance(files, dict) else dict.fromkeys(files, subject)
        commit("refs/heads/main", message, contents, self.time if time is None else time)
        return self.save(copy, **metadata)

    def save(self, copy=None, **metadata):
        """Writes the latest checkpoint, as Entire does again when the turn ends."""
        files = {"0/metadata.json": json.dumps({"session_id": self.id, **metadata})}
        files["0/full.jsonl"] = (copy or self).text
        if len(self.checkpoint) == 12:
            store(self.checkpoint, files)
        else:
            commit(f"refs/entire/checkpoints/{self.checkpoint[-2:]}/{self.checkpoint}", "Checkpoint", files)
        return self

    def _call(self, tool, arguments):
        self._call_id = f"call{len(self.lines)}"
        return self._add(
            "assistant", [{"type": "tool_use", "id": self._call_id, "name": tool, "input": arguments}]
        )

    def _add(self, role, content):
        self.time += 10
        record = {
            "type": role,
            "sessionId": self.id,
            "uuid": f"{self.id}-{len(self.lines)}",
            "isSidechain": self.subagent,
            "cwd": self.project,
            "timestamp": datetime.fromtimestamp(self.time, UTC).isoformat(),
            "message": {"role": role, "content": content},
        }
        self.lines.append(json.dumps(record) + "\n")
        return self


def five_commits():
    """The repository whose report docs/ci.md shows. Its range is `base..main`."""
    commit("refs/heads/main", "Start the shop", {"README.md": "A shop.\n"}, MORNING)
    git("tag", "base")
    chat = Chat("first")
    chat.ask("Add discount codes to the cart.").edit("shop/cart.py", "tests/test_cart.py").run("pytest")
    chat.say("The cart takes discount codes, and the tests pass.")
    chat.ask("commit it").call("git commit").commit(
        "Add discount codes", ["shop/cart.py", "tests/test_cart.py"]
    )
    chat.result("1 commit").say("Committed.").save()
    chat.ask("The totals are a cent off. Fix the rounding.").edit("shop/money.py").say(
        "It should be right now."
    )
    chat.ask("no, that's wrong, it is still a cent off").edit("shop/money.py").say("Try it again.")
    chat.ask("still broken, you didn't fix the invoice").edit("shop/invoice.py").run("pytest", failing=True)
    chat.say("Fixed. All tests pass.")
    chat.ask("commit it").call("git commit").commit("Round totals once", ["shop/money.py", "shop/invoice.py"])
    chat.result("1 commit").say("Committed.").save()
    commit("refs/heads/main", "Mention the licence", {"README.md": "A shop, under MIT.\n"}, chat.time + 60)
    chat = Chat("second", start=chat.time + 600)
    chat.ask("Export the orders as CSV.").edit("shop/export.py").run("pytest").edit("shop/export.py")
    chat.say("Orders can be exported as CSV. Do you want a header row too?").commit(
        "Export orders as CSV", ["shop/export.py"]
    )
    chat.ask("Document the export and commit.").edit("docs/export.md")
    chat.call("git commit").commit("Document the export", ["docs/export.md"])
