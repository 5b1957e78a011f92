"""An arm's skills: those of `skills`, and any SKILL.md in `home`."""

from typing import NamedTuple

from episodes.harnesses.interface import LaunchContext
from versions.files import tree
from versions.model import skills
from versions.model.skills import Skill


class GivenSkill(NamedTuple):
    skill: Skill
    key: str  # `skills` or `home`
    path: str  # of its file in that

    @property
    def origin(self) -> str:
        return f"{self.path} in `{self.key}`"


def of_arm(setting: LaunchContext) -> list[GivenSkill]:
    """Returns each skill once. One in `home` is left out if it says that only a person may invoke it."""
    found: dict[str, GivenSkill] = {}
    for key, top in (("skills", setting.skills), ("home", setting.home)):
        walked = tree.walk(setting.objects, top)
        files = {
            path: e for path, e in walked if e.is_file and path.rpartition(b"/")[2].lower() == b"skill.md"
        }
        folders = {path.rpartition(b"/")[0] + b"/" for path in files}
        for path, entry in files.items():
            folder = path.rpartition(b"/")[0]
            if any(folder.startswith(other) for other in folders):  # a template, or the like, inside a skill
                continue
            text = setting.objects.text(entry.hash, skills.MAX_BYTES).removeprefix("\ufeff")
            skill = skills.parse(tree.path_text(folder.rpartition(b"/")[2]), text)
            if skill.is_for_the_model or key == "skills":
                found.setdefault(skill.folder, GivenSkill(skill, key, tree.path_text(path)))
    return list(found.values())
