"""The JSON Schema and the parser must know the same keys, and judge their values alike."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import tomli
from click.testing import CliRunner

from aotc import InputError
from aotc.cli import main
from aotc.manifest import kernel_table, limits, load, options

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads(CliRunner().invoke(main, ["schema"]).stdout)
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
KERNEL_KEYS = {*kernel_table._KERNEL_KEYS, *options.OPTION_KEYS}
NOT_FOR_MODULES = {"entry", "setup", "signature", "multiples", "ignore_hooks"}

# By table, the parser's keys and the schema's part.
TABLES = {
    "": (load._TOP_KEYS, SCHEMA),
    "package": (kernel_table.PACKAGE_KEYS, SCHEMA["properties"]["package"]),
    "options": (options.OPTION_KEYS, SCHEMA["properties"]["options"]),
    "options.limits": (limits._EXAMPLES, SCHEMA["definitions"]["limits"]),
    "kernels.k": (KERNEL_KEYS, SCHEMA["definitions"]["kernel"]),
    "modules.m": (KERNEL_KEYS - NOT_FOR_MODULES, SCHEMA["definitions"]["module"]),
}
VALUES = [
    *("true", "false", "-1", "0", "1", "2", "3", "4", "15", "16", "100", "101", "255", "256"),
    *("1024", "1025", "9.0", '"x"', '"48K"', '"k.cu"', '"8.0;9.0+PTX"', '"SM_90a"', '"cpu"'),
    *('"c++11"', '"c++14"', '"c++17"', '"c++20"', '"c++23"', '"c++26"', '"nvrtc"', '"nvcc"'),
    *('"size"', '"speed"', '"none"', "[]", "[1]", '["x"]', '["k.cu"]', '["."]', '["sm_90", 80]'),
    *("[1, 1, 1, 1]", "{}", "{ x = 1 }", "{ x = [1] }", "{ sm_90 = { stack = 0 } }"),
]
# What a schema can tell. The parser also knows which files, params and targets there are.
WRONG_IN_FORM = re.compile("expected |out of range|not a choice|is not a size|unknown key")


@pytest.mark.parametrize("table", TABLES)
def test_they_know_the_same_keys(table):
    keys, part = TABLES[table]
    assert set(part["properties"]) == set(keys)
    assert all({"description", "$ref"} & set(rule) for rule in part["properties"].values())


@pytest.mark.parametrize("table", TABLES)
def test_they_judge_values_alike(project, table):
    project.write("k.cu", "")
    base = {
        "package.name": '"pkg"',
        "kernels.k.source": '"k.cu"',
        "kernels.k.params.x": "1",
        "modules.m.source": '"k.cu"',
        "modules.m.params.x": "1",
    }
    for key in (f"{table}.{name}".lstrip(".") for name in [*TABLES[table][0], "unheard_of"]):
        for value in VALUES:
            kept = {name: given for name, given in base.items() if not name.startswith(f"{key}.")}
            text = "".join(f"{name} = {given}\n" for name, given in (kept | {key: value}).items())
            is_valid = VALIDATOR.is_valid(tomli.loads(text))
            try:
                load.load_manifest(project.write("kernels.toml", text))
            except InputError as error:
                # To JSON Schema, 9.0 is an integer.
                is_formal = WRONG_IN_FORM.search(error.cause) and value != "9.0"
                assert not (is_valid and is_formal), f"only the schema takes {key} = {value}"
            else:
                assert is_valid, f"only the parser takes {key} = {value}"


def test_every_manifest_here_is_valid():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    folders = ("aotc", "benchmarks", "examples", "tests")
    paths = [ROOT / "kernels.toml", *(p for f in folders for p in (ROOT / f).rglob("kernels.toml"))]
    assert len(paths) > 5
    for path in paths:
        VALIDATOR.validate(tomli.loads(path.read_text()))


@pytest.mark.parametrize(("targets", "is_valid"), [(["cpu", "9.0a"], True), (["sm90x"], False)])
def test_targets(targets, is_valid):
    assert VALIDATOR.is_valid({"package": {"name": "a.b", "targets": targets}}) == is_valid
