from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pawl.compat.architect.memory import DatedLinesCodec, note_store_for
from pawl.memory.store import MemoryEntry, format_entries

from rig import BROKEN, CHECK, DONE, FIX, say

FILE = ".architect/memory.md"
OLD = "\ufeff# Memory\r\n- [2025-01-31] Pattern: Prefer café.\r\nKeep it small."


def test_entries_join_the_prompt_and_a_fixed_gate_adds_one(project):
    project.commit(BROKEN | {FILE: OLD})
    project.run([DONE]).exits(0)
    assert "café" not in project.turns[0].text

    project.config(memory={"enabled": True})
    project.run([DONE, FIX, DONE], "--check", CHECK).exits(0)
    assert "- Pattern: Prefer café.\n- Note: Keep it small." in project.turns[-1].text
    assert (project.root / FILE).read_bytes().startswith(OLD.encode())
    [lesson] = note_store_for(project.root).search("ADD wrong calc.py")
    assert lesson.kind == "correction"


@pytest.mark.provokes("memory-unwritable")
def test_a_loop_learns_too_but_never_through_a_link(project):
    project.commit(BROKEN)
    project.config(memory={"enabled": True})
    (project.root / ".architect").mkdir()
    (project.root / FILE).symlink_to("../README.md")
    project.serve([FIX, say("COMPLETE")])
    project.cli("loop", "Fix add.", "--check", CHECK, "-m", "yolo").exits(0)

    assert (project.root / FILE).is_symlink()
    assert project.read("README.md") == "A project.\n"


def test_writers_at_the_same_time_lose_nothing_and_repeat_nothing(tmp_path):
    store = note_store_for(tmp_path)
    entries = [MemoryEntry("pattern", f"Number {n}", "2025-01-31") for n in range(30)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(store.add, entries * 2))
    store.delete(entries[0])

    assert sorted(each.text for each in store.search()) == sorted(e.text for e in entries[1:])
    assert format_entries(entries, 45) == "- Pattern: Number 28\n- Pattern: Number 29"


@given(st.binary(), st.text().filter(str.strip))
def test_any_text_is_one_entry_and_leaves_the_others_alone(data, text):
    codec, entry = DatedLinesCodec(), MemoryEntry("pattern", " ".join(text.split()), "2025-01-31")
    more = codec.with_entry(data, MemoryEntry("pattern", text, "2025-01-31"))

    assert codec.entries(more) == [*codec.entries(data), entry]
    assert codec.entries(codec.without(more, entry)) == codec.entries(data)
