"""The formats of the files under .ralph/."""

from hypothesis import given
from hypothesis import strategies as st

from pawl.compat.ralph.files.events import EventsFile, MalformedLine
from pawl.compat.ralph.files.memories import SECTIONS, RalphMemoryCodec
from pawl.compat.ralph.files.scratchpad import DEFAULT_SCRATCHPAD, ScratchpadFile
from pawl.memory.store import MemoryEntry

_TEXTS = st.text(alphabet="aé #>-<!|\n", min_size=1)


@given(st.lists(st.tuples(st.sampled_from(list(SECTIONS)), _TEXTS), min_size=1), st.booleans())
def test_memories_survive_their_file_however_it_was_saved(drawn, from_windows):
    codec, data = RalphMemoryCodec(), b""
    entries = [
        MemoryEntry(kind, text, "2025-01-31", id=f"mem-{1000 + n}-abcd", tags=("a", "b"))
        for n, (kind, text) in enumerate(drawn)
    ]
    for entry in entries:
        data = codec.with_entry(data, entry)
    if from_windows:
        data = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")
    assert codec.entries(data) == entries
    assert codec.entries(codec.without(data, entries[0])) == entries[1:]


def test_a_torn_line_is_reported_once_and_spoils_no_other(tmp_path):
    file = EventsFile.create(tmp_path)
    file.path.write_bytes(b'\xef\xbb\xbf{"topic": "a", "ts": "now"}\r\n{"topic": ')
    (event, torn), position = file.read()
    assert (event.topic, type(torn), torn.line) == ("a", MalformedLine, 2)
    file.append_own("b", "é" * 400, iteration=1, hat="loop")
    [later], _ = file.read(position)
    assert later.text == "é" * 250


def test_a_long_scratchpad_is_cut_at_a_line_and_names_what_is_left_out(tmp_path):
    scratchpad = ScratchpadFile(tmp_path)
    scratchpad.add_guidance("Slow down.")
    with (tmp_path / DEFAULT_SCRATCHPAD).open("a") as file:
        file.write("a whole line\n" * 2000)
    note, *lines = scratchpad.read_tail().splitlines()
    assert "HUMAN GUIDANCE" in note
    assert set(lines) == {"a whole line"}
