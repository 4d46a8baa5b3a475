import shutil

import pytest

from made_up import write_lines
from turnsight.repositories import Folder, fold_folders, remote_name, repository_of

JSONL = ("--format", "jsonl")
MAIN = "/home/dev/code/shop"
REMOTE = "example.com/team/shop"


def folded(*folders):
    given = [Folder(*folder) if isinstance(folder, tuple) else Folder(folder) for folder in folders]
    found = fold_folders(given)
    assert found == fold_folders(reversed(given))
    return [found[folder] for folder in given]


def make_repository(folder, origin=None):
    (folder / ".git").mkdir(parents=True)
    if origin:
        (folder / ".git/config").write_text(f'[core]\n\tbare = false\n[remote "origin"]\n\turl = {origin}\n')
    return folder


def point(folder, target):
    folder.mkdir(parents=True)
    (folder / ".git").write_text(f"gitdir: {target}\n")
    return folder


@pytest.mark.parametrize(
    "gone",
    [
        f"{MAIN}/",
        f"{MAIN}/packages/cart",
        f"{MAIN}/.claude/worktrees/quiet-otter/src",
        f"{MAIN}/.worktrees/feat/cart",
        f"{MAIN}/.conductor/lima",
        f"{MAIN}.worktrees/cart",
        "/home/dev/conductor/workspaces/shop/lima",
        "/home/dev/.archon/workspaces/team/shop/worktrees/archon/task-7",
        "/home/dev/.archon/workspaces/team/shop/source",
        "/home/dev/.archon/worktrees/team/shop/issue-7",
        "/home/dev/.archon/worktrees/shop/issue-7",
        "/var/tmp/vibe-kanban/worktrees/0d79-add-a-cart/shop",
        "/home/dev/.codex/worktrees/0f10/shop",
        "/home/dev/.cursor/worktrees/shop/abc",
        "/home/dev/.claude-worktrees/shop/quiet-otter",
        "/home/dev/.worktrees/Shop/cart",
    ],
)
def test_a_folder_that_is_gone_joins_its_repository(gone):
    assert folded(MAIN, gone, "/home/dev/code/blog") == [MAIN, MAIN, "/home/dev/code/blog"]


def test_windows_paths_fold_on_every_system():
    assert folded(r"D:\shop", r"D:\shop\.claude\worktrees\a", r"d:\Shop\api") == [r"D:\shop"] * 3


def test_worktrees_are_one_repository_without_their_checkout():
    conductor = "/home/dev/conductor/workspaces/shop"
    assert (
        len(set(folded(f"{conductor}/lima", f"{conductor}/oslo", "/home/dev/.codex/worktrees/1/shop"))) == 1
    )
    assert repository_of(f"{conductor}/lima") == conductor


@pytest.mark.parametrize(
    "apart",
    [
        ["/home/dev", "/home/dev/shop", "/home/dev/blog"],
        ["/home/dev/code", MAIN, "/home/dev/code/blog"],
        [MAIN, f"{MAIN}ping", "/home/dev/client/shop"],
        [MAIN, "/home/dev/client/shop", "/home/dev/conductor/workspaces/shop/lima"],
        [(MAIN, REMOTE), (f"{MAIN}/vendor/lib", "example.com/other/lib")],
        [(MAIN, REMOTE), ("/home/dev/.codex/worktrees/1/shop", "example.com/other/shop")],
        [("/app", REMOTE), ("/app", "example.com/team/blog")],
        [(None, REMOTE), (None, "example.com/team/blog"), None],
    ],
)
def test_different_repositories_stay_apart(apart):
    assert len(set(folded(*apart))) == len(apart)


def test_a_remote_joins_clones_and_the_sessions_of_other_agents():
    assert folded((MAIN, REMOTE), MAIN, ("/home/dev/code/shop-two", REMOTE), (None, REMOTE)) == [MAIN] * 4


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/team/shop.git",
        "git@example.com:team/shop.git",
        "ssh://git@example.com:2222/team/shop",
        "https://dev:made-up@word@Example.com/Team/Shop/",
    ],
)
def test_a_remote_has_one_name_without_credentials(url):
    assert remote_name(url) == REMOTE


def test_the_disk_tells_worktrees_subfolders_and_submodules(tmp_path):
    main = make_repository(tmp_path / "shop", "git@example.com:team/shop.git")
    worktree = point(tmp_path / "elsewhere/cart", main / ".git/worktrees/cart")
    relative = point(tmp_path / "beside", "../shop/.git/worktrees/beside")
    for folder in (main, main / "deleted/api", worktree / "src", relative):
        assert repository_of(str(folder)) == str(main)
    for own in (point(main / "lib", "../.git/modules/lib"), make_repository(main / "nested")):
        assert folded(str(main), str(own)) == [str(main), str(own)]
    assert folded(str(main), ("/gone/copy", REMOTE)) == [str(main)] * 2
    assert folded(str(tmp_path), str(tmp_path / "notes")) == [str(tmp_path), str(tmp_path / "notes")]


def test_a_home_under_git_does_not_swallow_its_folders(home):
    make_repository(home)
    assert repository_of(str(home / "notes")) == str(home / "notes")


@pytest.mark.parametrize("odd", ["", "/", "a\0b", "/a\0b", "/" + "x" * 5000, "team/shop", "//host/share"])
def test_an_odd_path_is_its_own_repository(odd):
    assert folded(odd) == [repository_of(odd)] == [odd or None]


def test_cached_rows_follow_the_disk(scan, chat, scored, model, tmp_path):
    from turnsight.batch.pipeline import list_files, score_files

    main, worktree = tmp_path / "shop", tmp_path / "cart"
    path = chat(tmp_path / "a.jsonl", "go", project=str(worktree))

    def repository():
        ((row,),) = (result.scores for result in score_files(model, list_files(path)))
        assert row.project == str(worktree)
        assert scan(path, *JSONL).rows[0]["repository"] == row.repository
        return row.repository

    assert repository() == str(worktree)
    point(worktree, make_repository(main) / ".git/worktrees/cart")
    assert repository() == str(main)
    shutil.rmtree(worktree)
    assert (repository(), scored) == (str(worktree), ["a.jsonl"])


def test_scan_groups_and_filters_by_repository(scan, chat, tmp_path, monkeypatch):
    main = make_repository(tmp_path / "shop", "https://example.com/team/shop")
    (main / "api").mkdir()
    folders = (main, "/home/dev/conductor/workspaces/shop/lima", "/home/dev/blog")
    for number, folder in enumerate(folders):
        chat(tmp_path / f"logs/{number}.jsonl", "go", "more", project=str(folder))
    meta = {"id": "s", "cwd": "/gone/copy", "git": {"repository_url": "git@example.com:team/shop.git"}}
    said = [{"type": "message", "role": role, "content": [{"text": "hi"}]} for role in ("user", "assistant")]
    records = [{"type": "response_item", "payload": it} for it in said * 2]
    write_lines(tmp_path / "logs/codex.jsonl", [{"type": "session_meta", "payload": meta}, *records])

    def projects(*options):
        groups = scan(tmp_path / "logs", *options, *JSONL).summary["corrections"]["by_project"]
        return {group["name"]: group["replies"] for group in groups}

    assert projects() == {str(main): 3, "/home/dev/blog": 1}
    monkeypatch.chdir(main / "api")
    assert projects("--project", ".") == projects("--project", "SHOP") == {str(main): 3}
