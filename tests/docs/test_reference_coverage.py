"""The reference pages cover every command, option, public name and stored key."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import netpoly
from docs.markdown_pages import APPS, PAGES, ROOT, list_link_targets, read_prose, split_sections


def find_options(text):
    return set(re.findall(r"`(--[a-z][\w-]*|-[a-z]\b)", text))


def list_options(command):
    options = (
        option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)
    )
    return {option for option in options if option[0] == "-"}


def find_command_entries(program):
    """Return {command: its text}: its section of cli.md, or its row in the table of queries."""
    entries = {}
    for text in split_sections("cli").values():
        if match := re.match(rf"### `{program} ([\w-]+)", text):
            entries[match[1]] = text
    for match in re.finditer(rf"^\|.*?\| `{program} (\w+)` .*", read_prose("queries"), re.MULTILINE):
        entries[match[1]] = match[0]
    return entries


def read_linked_options(entry):
    """Return the sections or pages that an entry's `Options:` line links to."""
    links = list_link_targets("".join(re.findall(r"^Options: .*", entry, re.MULTILINE)))
    pages = [(Path(name).stem, anchor) for name, anchor in links]
    return "".join(split_sections(page)[anchor] if anchor else read_prose(page) for page, anchor in pages)


@pytest.mark.parametrize("program", APPS)
def test_each_command_is_documented_with_its_options(program):
    commands, entries = APPS[program].commands, find_command_entries(program)
    shared_options = find_options(split_sections("cli")["shared-options"])
    assert set(entries) == set(commands)
    for name, command in commands.items():
        documented = find_options(entries[name] + read_linked_options(entries[name])) | shared_options
        assert not list_options(command) - documented, name
        assert not find_options(entries[name]) - list_options(command), name


@pytest.mark.parametrize("page", [page for page in PAGES if page not in ("CHANGELOG", "performance")])
def test_documented_options_exist(page):
    commands = [command for app in APPS.values() for command in app.commands.values()]
    assert not find_options(read_prose(page)).difference(
        {"--help", "--version"}, *map(list_options, commands)
    )


def list_documented_signatures(name):
    """Return the parameter names of each signature of `name` in the first column of api.md's tables."""
    first_column = " ".join(re.findall(r"^\| (.*?) \|", read_prose("api"), re.MULTILINE))
    signatures = re.findall(rf"`{re.escape(name)}(\(.*?\))`", first_column)
    return [re.findall(r"(?:\(|, )\**(\w+)", signature) for signature in signatures]


def iterate_public_members():
    """Yield (name, value) for the exports of the public modules, and the members of the main classes."""
    for module in map(import_module, ("netpoly", "netpoly.tables", "netpoly.toolkit", "netpoly_runtime")):
        yield from ((name, getattr(module, name)) for name in module.__all__)
    network = netpoly.read(ROOT / "examples/petiot.toml")
    model = netpoly.compile(network)
    for owner in (network, model, model.query(), netpoly.Builder()):
        yield from ((name, getattr(owner, name)) for name in list_public_names(owner))


def list_public_names(owner):
    return [name for name in dir(owner) if name[0] != "_" and name not in dir(dict)]


def is_documented(name, value):
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    if is_error or name in ("Model", "Result", "Batch") or not callable(value):
        return f"`{name}`" in read_prose("api")
    # These parameters only collect invalid options, to name them in an error.
    parameters = [
        each for each in inspect.signature(value).parameters if each not in ("misspelt", "unknown_options")
    ]
    return parameters in list_documented_signatures(name)


def test_each_public_name_is_documented_with_its_parameters():
    assert not [name for name, value in iterate_public_members() if not is_documented(name, value)]


def test_each_documented_model_method_exists():
    sections = split_sections("api")
    tables = sections["models"] + sections["query-methods-and-their-results"].partition("| Member of")[0]
    names = re.findall(r"^\| `(\w+)\(", tables, re.MULTILINE)
    assert names
    assert not [name for name in names if not hasattr(netpoly.Model, name)]


def test_each_attribute_of_a_query_result_is_documented():
    model, evidence = netpoly.compile(ROOT / "examples/car.toml"), {"engine": "dead"}
    results = [
        model.explain("battery", evidence),
        model.mpe(evidence),
        model.joint("battery", evidence),
        model.information("battery", evidence),
        model.sensitivity("battery", "flat", evidence),
    ]
    section = split_sections("api")["query-methods-and-their-results"]
    names = {name for result in results for name in list_public_names(result)}
    assert not [name for name in names if not re.search(rf"`{name}[:(]", section)]


@pytest.mark.parametrize("form", ["formulas", "table", "sliced"])
def test_each_stored_name_of_a_module_is_specified(form, tmp_path):
    path, options = tmp_path / "car.py", {"observed": "engine", "queries": "mpe", "max_memory": 2**20}
    netpoly.compile(ROOT / "examples/car.toml", path, form=form, **options)
    with np.load(path.with_suffix(".npz")) as arrays:
        names = [re.sub(r"^query\..*", "query.KEY", key) for key in arrays]
    names += re.findall(r"^([A-Z_]+) = ", path.read_text("utf-8"), re.MULTILINE)
    assert not [name for name in names if f"`{name}`" not in read_prose("module-format")]
