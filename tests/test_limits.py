"""Hostile files get a message, and take little memory on the way."""

import tracemalloc

import pytest

from core import InputError, open_work, read_task
from core.tasks.template import read_template

from .test_sharing import SAVED

MANY = 16_000_000
CASES = {
    "nested.toml": (read_template, lambda: "clean = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
    "dotted.toml": (read_template, lambda: "a." * 50_000 + "a = 1", "nested too deeply"),
    "integer.toml": (read_template, lambda: "clean = " + "1" * 5000, "not valid TOML"),
    "integer.json": (open_work, lambda: SAVED.replace('"n": 10', '"n": ' + "1" * 5000), "number is too long"),
    "surrogate.json": (open_work, lambda: SAVED.replace("a b", r"a \ud800"), "half of a Unicode character"),
    "objects in work.json": (open_work, lambda: "[" + "{}," * MANY + "{}]", "million cells or values"),
    "objects.json": (read_task, lambda: "[" + "{}," * MANY + "{}]", "million cells or values"),
    "lists.json": (read_task, lambda: "[" + "[]," * MANY + "[]]", "million cells or values"),
    "cells.csv": (read_task, lambda: "ab," * MANY, "million cells or values"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_hostile_file_is_refused_within_500_megabytes(tmp_path, name):
    read, content, cause = CASES[name]
    (path := tmp_path / name).write_text(content())
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 500e6
    finally:
        tracemalloc.stop()
