"""Reads SWE-bench's records from parquet, or from JSON in each shape that the usual tools write."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from versions import text
from versions.errors import HostError, InputError
from versions.files.objects import Json
from versions.importers import packed

MAX_BYTES = 1 << 30
_SPACE = re.compile(r"\s*")
_NOT_IN_XML = re.compile(r"[\x00-\x1f\ufffe\uffff]")  # the check's report spells them as U+FFFD too


class Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # pandas reads the version "4.0" as a number

    instance_id: str
    repo: str
    base_commit: str = Field(pattern=r"^[0-9a-f]{7,64}$")
    problem_statement: str = Field(pattern=r"\S")
    patch: str = Field(min_length=1)
    test_patch: str = Field(min_length=1)
    FAIL_TO_PASS: list[str]
    PASS_TO_PASS: list[str]
    version: str | None = None
    # Records have these since SWE-bench 5.
    image: str | None = None
    eval_script: str | None = None
    log_parser: str | None = None
    eval_type: str | None = None

    @property
    def release(self) -> tuple[int, int] | None:
        version = re.match(r"v?(\d{1,9})\.?(\d{0,9})", self.version or "")
        return (int(version[1]), int(version[2] or 0)) if version else None

    @field_validator("FAIL_TO_PASS", "PASS_TO_PASS", mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        try:
            return json.loads(value) if isinstance(value, str) else value
        except (ValueError, RecursionError):
            raise ValueError("should be a list, or a list written in JSON") from None

    @field_validator("FAIL_TO_PASS", "PASS_TO_PASS")
    @classmethod
    def _each_once(cls, ids: list[str]) -> list[str]:
        return list(dict.fromkeys(_NOT_IN_XML.sub("\ufffd", name) for name in ids))

    @field_validator("patch", "test_patch")
    @classmethod
    def _whole_lines(cls, patch: str) -> str:
        return patch if patch.endswith("\n") else f"{patch}\n"


def parse(row: Json) -> Record:
    """Validates a record. Raises InputError with the reason to skip it."""
    try:
        json.dumps(row, ensure_ascii=False, default=str).encode()
        # `value == value` drops NaN.
        record = Record.model_validate({key: value for key, value in row.items() if value == value})
    except UnicodeEncodeError:
        raise InputError("it holds a text that is not UTF-8") from None
    except ValidationError as error:
        first = error.errors()[0]
        is_absent = first["type"] == "missing" or first["input"] in (None, "")
        why = (
            "is missing or empty" if is_absent else f"is wrong: {first['msg'].removeprefix('Value error, ')}"
        )
        raise InputError(f"its `{first['loc'][0]}` {why}") from None
    if not record.FAIL_TO_PASS:
        raise InputError("its `FAIL_TO_PASS` is empty, so doing nothing would pass")
    return record


def read(source: Path) -> dict[str, Json]:
    """Returns each record, unchecked, by its instance id."""
    data = packed.read(source, MAX_BYTES)
    rows: dict[str, Json] = {}
    found = _from_parquet(data, source) if data.startswith(b"PAR1") else _from_json(data, source)
    for number, row in enumerate(found, 1):
        name = row.get("instance_id") if isinstance(row, dict) else None
        if not (
            isinstance(row, dict) and isinstance(name, str) and re.fullmatch(r"\w[\w.+-]{0,99}", name, re.A)
        ):
            raise InputError(f"{source}: record {number} has no `instance_id` that can name a task")
        if name in rows:
            raise InputError(f"{source}: record {number} repeats the instance {name!r}")
        rows[name] = row
    if not rows:
        raise InputError(f"{source} holds no record")
    return rows


def _from_parquet(data: bytes, source: Path) -> Iterator[object]:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise HostError(
            f"{source} is a parquet file, and reading one needs pyarrow, which is not installed",
            'pip install ".[parquet]", in a checkout of Coldbench',
        ) from None
    try:
        file, size = parquet.ParquetFile(pyarrow.BufferReader(data)), 0
        columns = [name for name in file.schema_arrow.names if name in Record.model_fields]
        for batch in file.iter_batches(64, columns=columns, use_threads=False):
            if (size := size + batch.nbytes) > MAX_BYTES:
                raise InputError(f"{source} unpacks to more than the limit of {MAX_BYTES >> 20} MiB")
            yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{source} is a damaged parquet file: {str(error).strip()}") from None


def _from_json(data: bytes, source: Path) -> Iterator[object]:
    return (row for document in _documents(text.decode(data, source), source) for row in _rows(document))


def _documents(content: str, source: Path) -> Iterator[object]:
    """Yields one document after another, whether each has a line, as in JSONL, or many, as jq writes them."""
    decoder, at = json.JSONDecoder(), 0
    while (space := _SPACE.match(content, at)) and space.end() < len(content):
        try:
            document, at = decoder.raw_decode(content, space.end())
        except json.JSONDecodeError as error:
            raise InputError(f"{source}: line {error.lineno} is not JSON: {error.msg}") from None
        except (ValueError, RecursionError):
            raise InputError(f"{source} holds JSON that is nested too deep, or too long a number") from None
        yield document


def _rows(document: object) -> list[object]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(rows := document.get("rows"), list):  # a page from Hugging Face's viewer
        return [row.get("row") if isinstance(row, dict) else row for row in rows]
    if not document or not all(isinstance(value, dict) for value in document.values()):
        return [document]
    if "instance_id" in document:  # by column, as pandas writes unless told otherwise
        return [{key: column.get(at) for key, column in document.items()} for at in document["instance_id"]]
    return list(document.values())
