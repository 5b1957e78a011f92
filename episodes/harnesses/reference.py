"""The built-in `reference` agent: runs the task's solution/solve.sh, or copies solution/ to the workspace."""

from episodes.harnesses.interface import Launch, LaunchContext
from versions.files import tree


def launch(setting: LaunchContext) -> Launch:
    objects, solution = setting.objects, setting.assignment["solution_tree"]
    if solution is None:
        return Launch(["/bin/sh", "-c", "echo 'this task has no solution/ folder' >&2; exit 1"])
    if not (script := tree.find(objects, solution, b"solve.sh")):
        solved = tree.lay_over(objects, setting.assignment["start_tree"], solution)
        return Launch(["/bin/sh", "-c", ":"], workspace=solved.hash)
    text = objects.get(script.hash)
    if script.is_file:
        solution = tree.edit(
            objects, solution, {b"solve.sh": tree.file(objects, runnable(text), executable=True)}
        ).hash
    return Launch(["/solution/solve.sh"], shown={"/solution": solution})


def runnable(script: bytes) -> bytes:
    """Returns a script that the kernel can start, even if an editor on Windows saved it."""
    script = script.removeprefix(b"\xef\xbb\xbf")
    if script.partition(b"\n")[0].endswith(b"\r"):
        script = script.replace(b"\r\n", b"\n")
    return script if script.startswith((b"#!", b"\x7fELF")) else b"#!/bin/sh\n" + script
