"""site.json: an export's head and every one of its files. It is what a publisher signs."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from versions.files.objects import canonical, hash_file

NAME, SIGNATURE = "site.json", "site.json.sig"
MAX_BYTES = 256 << 20


def _inside(path: str) -> str:
    if not path.isprintable() or "\\" in path or {"", ".", ".."} & set(path.split("/")):
        raise ValueError(f"{path!r} is not a path inside the site")
    return path


class File(BaseModel):
    model_config = ConfigDict(strict=True)

    path: Annotated[str, Field(max_length=500), AfterValidator(_inside)]
    bytes: int = Field(ge=0)
    blake3: str = Field(pattern=r"^[0-9a-f]{64}$")
    route: str | None = Field(None, pattern=r"^/[!-~]*$", max_length=20_000)  # of the viewer, for a page


class SiteList(BaseModel):
    model_config = ConfigDict(strict=True)

    format: Literal[1]
    head: str
    release: str
    renderer: str  # a hash of all that decides the bytes of a page
    include: list[str]
    running: list[str]  # episodes, at the moment of the export
    signed: bool
    files: list[File]


def files_in(folder: Path, routes: dict[str, str]) -> list[File]:
    """Lists a folder. `routes` has the route of each page, by its path."""
    paths = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    return [
        File(
            path=path,
            bytes=(folder / path).stat().st_size,
            blake3=hash_file(folder / path),
            route=routes.get(path),
        )
        for path in paths
    ]


def write(listed: SiteList, folder: Path) -> Path:
    (folder / NAME).write_bytes(canonical(listed.model_dump(exclude_none=True)) + b"\n")
    return folder / NAME


def read(path: Path) -> SiteList:
    """Raises ValueError, with the first thing that is wrong."""
    try:
        return SiteList.model_validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc'])) or 'its text'}: {first['msg']}"[:300]) from None
