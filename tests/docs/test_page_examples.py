"""Every Python block and netpoly command in the manual runs, and prints what its page shows.

The expected output of a Python block is the `text` block right after it, and each comment on a `print`
that does not start with a letter, after an optional label. That of a command is the lines below it.
"""

import doctest
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from docs.markdown_pages import APPS, FENCE, PAGES, ROOT, read_page

SHARED_FILES = {"diagnosis": "networks/alarm.bif.gz", "learning": "education/data/student-mat.csv"}
NEEDS_CLUSTER = re.compile(r"--scheduler|pyspark")
PRINT_COMMENT = re.compile(r"^print\(.*  # (?:[a-zA-Z][^{\n]*: )?([^a-zA-Z].*)", re.MULTILINE)
COMMAND = re.compile(
    r"^(?:\$ |\./dev )?(netpoly(?:-course)? .*)\n((?:(?!\$ |\./dev |netpoly).*\n)*)", re.MULTILINE
)


class Example(NamedTuple):
    is_python: bool
    code: str
    expected_output: str
    """`...` matches anything."""
    needs_shared_file: bool


def list_examples(page):
    text, examples = read_page(page), []
    for block in FENCE.finditer(text):
        language, code = block.groups()
        if language == "python":
            following = FENCE.match(text, block.end() + 2)
            has_output = following and following[1] == "text"
            expected = following[2] if has_output else "\n...".join(PRINT_COMMENT.findall(code))
            examples.append(Example(True, code, expected, page == "diagnosis"))
        elif language in ("sh", "console"):
            for command, expected in COMMAND.findall(code):
                examples.append(Example(False, command, expected, "students.toml" in command))
    return [example for example in examples if not NEEDS_CLUSTER.search(example.code)]


def run_command(command):
    program, *arguments = shlex.split(command, comments=True)
    result = CliRunner().invoke(APPS[program], arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{command}\n{result.output}"
    return result.output


def run_examples(page, examples, capsys):
    assert examples
    namespace = {}
    for example in examples:
        if example.is_python:
            exec(compile(example.code, f"{page}.md", "exec"), namespace)
            output = capsys.readouterr().out
        else:
            output = run_command(example.code)
        pattern = f"...{example.expected_output}..."
        assert doctest.OutputChecker().check_output(pattern, output, doctest.ELLIPSIS), (example, output)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """A directory like the root of a clone, from which generated modules can be imported."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "docs/images").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


def select_examples(page, *, needs_shared_file):
    return [example for example in list_examples(page) if example.needs_shared_file == needs_shared_file]


@pytest.mark.parametrize("page", [page for page in PAGES if select_examples(page, needs_shared_file=False)])
def test_examples_print_the_documented_output(page, working_directory, capsys):
    if page == "teachers":
        shutil.copytree("examples/moodle", working_directory, dirs_exist_ok=True)
    run_examples(page, select_examples(page, needs_shared_file=False), capsys)


@pytest.mark.parametrize("page", SHARED_FILES)
def test_examples_on_third_party_data_print_the_documented_output(page, shared, working_directory, capsys):
    source = shared / SHARED_FILES[page]
    Path(source.name).symlink_to(source)
    run_examples(page, select_examples(page, needs_shared_file=True), capsys)


def test_readme_has_the_test_command_of_ci():
    (command,) = re.findall(r"^\./dev pytest.*", read_page("README"), re.MULTILINE)
    assert command in (ROOT / ".ci/run").read_text("utf-8").splitlines()
