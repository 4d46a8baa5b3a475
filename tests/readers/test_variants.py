"""A file that was saved another way gives what the clean one does."""

import gzip
import json
import os
import sys
import threading

import pytest

from readers import conversation as c
from readers.reading import read, save

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

OF_ANY_FILE = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be without a mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines around": lambda text: f"\n \n{text}\n\n",
    "no final newline": str.rstrip,
    "gzip": lambda text: gzip.compress(text.encode()),
    "zstd": lambda text: zstd.compress(text.encode()),
    "zstd in two frames": lambda text: zstd.compress(text[:99].encode()) + zstd.compress(text[99:].encode()),
}
OF_A_LOG = {
    "blank lines between": lambda records: "\n\n".join(map(json.dumps, records)),
    "indented array": lambda records: json.dumps(records, indent=2),
    "array on one line": json.dumps,
    "array with a record a line": lambda records: "[\n" + ",\n".join(map(json.dumps, records)) + "\n]",
    "indented records": lambda records: "\n".join(json.dumps(record, indent="\t") for record in records),
    "two indented arrays": lambda records: "".join(
        json.dumps(half, indent=2) for half in (records[:3], records[3:])
    ),
    "sorted keys": lambda records: "\n".join(json.dumps(record, sort_keys=True) for record in records),
    "a bom on each line": lambda records: "".join(f"\ufeff{json.dumps(record)}\n" for record in records),
}


def clean(folder, name):
    events, warnings = read(save(folder, c.FILES[name], "clean"))
    assert events
    return events, warnings


@pytest.mark.parametrize("variant", OF_ANY_FILE)
@pytest.mark.parametrize("name", c.FILES)
def test_encodings_and_compression(tmp_path, name, variant):
    assert read(save(tmp_path, OF_ANY_FILE[variant](c.FILES[name]), "mon journal é.txt")) == clean(
        tmp_path, name
    )


@pytest.mark.parametrize("variant", OF_A_LOG)
@pytest.mark.parametrize("name", c.LOGS)
def test_layouts_of_a_log(tmp_path, name, variant):
    assert read(save(tmp_path, OF_A_LOG[variant](c.LOGS[name]()))) == clean(tmp_path, name)


@pytest.mark.parametrize("indent", [None, 0])
@pytest.mark.parametrize("name", c.DOCUMENTS)
def test_layouts_of_a_document(tmp_path, name, indent):
    text = json.dumps(c.DOCUMENTS[name](), indent=indent, sort_keys=True)
    assert read(save(tmp_path, text)) == clean(tmp_path, name)


@pytest.mark.parametrize("name", c.MARKDOWN)
def test_markdown_whose_trailing_spaces_were_trimmed(tmp_path, name):
    assert read(save(tmp_path, c.FILES[name].replace("  \n", "\n"))) == clean(tmp_path, name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
@pytest.mark.parametrize("variant", ["crlf", "powershell", "gzip", "zstd"])
@pytest.mark.parametrize("name", ["codex", "opencode", "aider"])
def test_a_pipe(tmp_path, name, variant):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=save, args=(tmp_path, OF_ANY_FILE[variant](c.FILES[name]), "pipe"))
    writer.start()
    assert read(tmp_path / "pipe") == clean(tmp_path, name)
    writer.join()
