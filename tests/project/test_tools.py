"""The project's own lint for import loops."""

import sys
from pathlib import Path

import pytest

from harness import ROOT, run


@pytest.mark.parametrize(
    ("back", "has_loop"),
    [
        ("use crate::upper::Thing;", True),
        ("use crate::{other::{A, B}, upper::Thing};", True),
        ("use crate::Thing;", True),
        ("fn f() { super::super::upper::g() }", True),
        ("use super::upper::Thing;", False),
        ("/// See [`crate::upper`].\nuse crate::other::upper;", False),
        ("#[cfg(test)]\nmod tests { use crate::upper::Thing; }", False),
    ],
)
def test_a_loop_is_found_however_it_is_written(back, has_loop):
    Path("src/lower").mkdir(parents=True)
    files = {
        "lib.rs": "mod lower; mod upper; pub use upper::Thing;",
        "upper.rs": "use crate::lower::inner;",
        "lower/mod.rs": "pub mod inner;",
        "lower/inner.rs": back,
    }
    for name, code in files.items():
        Path("src", name).write_text(code)
    result = run(sys.executable, ROOT / "tools" / "import_loops.py", "src", status=int(has_loop))
    assert ("lower imports upper" in result.stderr) == has_loop
