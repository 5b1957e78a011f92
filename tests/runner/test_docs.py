import re

from episodes.checks import kinds
from runner import cli
from tests.driver import PROJECT
from versions.config import benchmark_spec, harness_spec, provider_spec, task_spec
from versions.config.toml_tables import Table

PAGES = [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]
MANUAL = "".join(page.read_text() for page in PAGES)


def test_every_key_and_command_is_documented():
    tables = [
        kind
        for module in (benchmark_spec, harness_spec, provider_spec, task_spec, *kinds.KINDS.values())
        for kind in vars(module).values()
        if isinstance(kind, type) and issubclass(kind, Table)
    ]
    keys = {field.alias or name for table in tables for name, field in table.model_fields.items()}
    assert [key for key in keys if not re.search(rf"`{key}\b|^{key} =", MANUAL, re.MULTILINE)] == []
    assert [
        name for name in cli.COMMANDS if f"`{name}" not in (PROJECT / "docs/commands.md").read_text()
    ] == []


def test_every_field_of_a_run_is_documented(runner):
    assert [field for field in runner.attempt("true") if f"`{field}`" not in MANUAL] == []


def test_the_readme_lists_every_page():
    table = (PROJECT / "README.md").read_text().partition("## Manual")[2]
    paths = [page.resolve().relative_to(PROJECT.resolve()) for page in PROJECT.glob("docs/*.md")]
    assert [path for path in paths if f"({path})" not in table] == []


def test_every_link_leads_somewhere():
    links = [
        (page, target) for page in PAGES for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    ]
    assert [(page.name, target) for page, target in links if not (page.parent / target).exists()] == []
