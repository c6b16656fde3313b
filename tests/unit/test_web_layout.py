"""A patch and a member's words, as the workspace lays them out."""

import difflib

from hypothesis import given
from hypothesis import strategies as st

from moot.protocol.implementing.patch import Patch, Touched
from moot_services.web import changes, prose

LINES = st.lists(st.sampled_from(["", "a", "b", "-- a/x", "++ b/x", "@@ -1 +1 @@", "diff --git a/y b/y", "\f"]))


@given(LINES, LINES, st.sampled_from(["x", "a b/c", "x b/x"]))
def test_each_row_of_a_patch_has_its_own_line_numbers(old, new, path):
    diff = list(difflib.unified_diff(old, new, f"a/{path}", f"b/{path}", lineterm="", n=1))
    shown = "\n".join([f"diff --git a/{path} b/{path}", *diff, ""])
    patch = Patch(snapshot="", tree="", sha256="", shown=shown, files=(Touched(path=path, change="modified"),))
    ((name, _, rows),) = changes.files(patch)
    assert name == path and len(rows) == len(diff[2:])
    for kind, before, after, text in rows:
        assert kind in ("hunk", "added") or old[before - 1] == text
        assert kind in ("hunk", "removed") or new[after - 1] == text


@given(st.lists(st.sampled_from(["- ", "> ", "1. "]), max_size=80), st.integers(1, 3))
def test_no_depth_of_nesting_hides_words(marks, times):
    assert "an objection" in prose.said("".join(marks) * times + "an objection")
