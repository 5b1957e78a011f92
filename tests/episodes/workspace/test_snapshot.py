import os


def test_the_workspace_is_kept_exactly_as_left(runner):
    script = r"""
        ln -s /etc/passwd link; mkfifo pipe; mkdir empty locked; echo x >locked/f; chmod 0 locked/f locked
        echo odd >"$(printf 'a\nb\377')"; echo run >tool; chmod +x tool; truncate -s 1T sparse; rm gone
        (for i in $(seq 140); do mkdir d; cd d; done)
    """
    run = runner.attempt(script, files={"tasks/t/files/gone": "x"})
    assert (run["outcome"], run["flags"]) == ("pass", ["files_skipped"])
    reasons = {entry["path"][:6]: entry["reason"] for entry in runner.json("show", run["id"])["skipped"]}
    assert reasons["pipe"] == "a FIFO" and "size limit" in reasons["sparse"] and "nested" in reasons["d/d/d/"]
    runner("checkout", run["id"][:6], "out")
    out = runner.folder / "out"
    assert sorted(os.listdir(bytes(out))) == [b"a\nb\xff", b"d", b"empty", b"link", b"locked", b"tool"]
    assert os.readlink(out / "link") == "/etc/passwd" and (out / "locked/f").read_text() == "x\n"
    assert os.access(out / "tool", os.X_OK)
    assert "not an empty folder" in runner.error("checkout", run["id"], "out")
    assert "a\\nb\\xff" in runner("show", run["id"]).stdout


def test_a_large_start_gives_the_same_snapshot_as_a_copy_would(runner):
    edits = """
        mv a/deep moved; mv b c; mv moved/1 moved/one; rm -r gone; mkdir gone; echo new >gone/1; rm c/2
        mkdir fresh; mv a fresh/a; echo more >>fresh/a/3; rm -r swap; echo file >swap; chmod +x c/4; mv c/deep c/renamed
    """
    listing = "find . -printf '%p %y %m\\n' | sort; find . -type f | sort | xargs cat"
    files = {
        f"tasks/t/files/{d}/{n}": f"{d}{n}"
        for d in ("a", "a/deep", "b", "b/deep", "gone", "swap")
        for n in range(30)
    }
    run = runner.attempt(
        f"set -e; {edits}\n{listing}",
        f'[[checks]]\nrun = """({listing.replace("\\", "\\\\")}) | cmp - $RUNNER_ANSWER_FILE"""',
        files=files,
    )
    assert (run["exit_code"], run["outcome"]) == (0, "pass")


def test_a_stale_bytecode_cache_does_not_hide_an_edit(runner):
    script = "python3 -c 'import m'; echo 'x = 2' >m.py"
    run = runner.attempt(
        script,
        "[[checks]]\nrun = \"python3 -c 'import m; assert m.x == 2'\"",
        files={"tasks/t/files/m.py": "x = 1\n"},
    )
    assert run["outcome"] == "pass"


def test_an_ordinary_users_large_copy_is_stored_as_roots_overlay_is(runner, ordinary):
    script = """python3 -c 'if 1:
        import mmap, os
        os.rename("src/0", "src/moved")
        with open("src/1/0", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            mapped[0] += 1'"""
    task = '[[checks]]\nrun = "grep y src/1/0 && grep x src/moved/0 && grep x src/2/0 && test ! -e src/0"'
    for tops in (["src"], ["src", "node_modules"]):
        files = {f"tasks/t/files/{top}/{n // 20}/{n % 20}": "x" for top in tops for n in range(120)}
        ours, theirs = (each.attempt(script, task, files=files) for each in (runner, ordinary))
        assert (theirs["outcome"], theirs["workspace_hash"]) == ("pass", ours["workspace_hash"])
    assert list(ordinary.store.glob("cache/trees-*/*.pack"))
