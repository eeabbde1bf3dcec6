import random
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from pawl.workspace.process import output
from pawl.workspace.process.output import OutputCapture

NUMBERS = b"".join(b"%d\n" % n for n in range(1, 101))


def shown(*chunks, limit_bytes=10_000, limit_lines=10, spill=None):
    held = OutputCapture(limit_bytes, limit_lines, spill)
    for chunk in chunks:
        held.write(chunk)
    return held.text()


def test_output_that_fits_is_whole_and_leaves_no_file(tmp_path):
    assert shown(b"caf\xc3", b"\xa9\n", spill=tmp_path / "a") == "café\n"
    assert not list(tmp_path.iterdir())


def test_cut_output_says_what_is_missing_and_where_it_is(tmp_path):
    spill = tmp_path / "outputs" / "a1"
    assert shown(NUMBERS[:5], NUMBERS[5:], limit_lines=4, spill=spill) == (
        "1\n2\n[... 96 lines, 281 bytes left out; "
        'read_output(id="a1", start_line=3) reads the rest ...]\n99\n100\n'
    )
    assert spill.read_bytes() == NUMBERS
    assert spill.parent.stat().st_mode & 0o777 == 0o700


def test_a_flood_passes_in_flat_memory_and_the_saved_copy_is_capped(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "SPILL_BYTES", 100_000)
    chunks = [b"x" * 65_536] * 1000
    tracemalloc.start()
    text = shown(*chunks, b"end\n", spill=tmp_path / "a")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_000_000
    assert "only the first 100,000 bytes were saved" in text
    assert text.endswith("xxend\n")
    assert (tmp_path / "a").stat().st_size == 100_000


def test_head_and_tail_survive_when_nothing_can_be_saved(tmp_path):
    (tmp_path / "file").touch()
    text = shown(NUMBERS, spill=tmp_path / "file" / "a")
    assert "saving failed" in text
    assert "read_output" not in text
    assert text.endswith("100\n")


def test_escapes_go_and_binary_data_gets_a_stand_in():
    assert shown(b"\x1b[1;31mred\x1b[0m \x1b]0;title\x07a\0b\xff\r\n") == "red a?b?\n"
    noise = b"\0" + random.Random(0).randbytes(4000).translate(None, b"\x1b") + b"\0"
    text = shown(noise, b" and then a real message", limit_lines=100)
    assert text.endswith("bytes of binary data] and then a real message")
    assert len(text) < 200


@given(st.integers(20, 400))
def test_a_word_is_never_cut_in_half(limit):
    head, _, tail = shown(b"sk-secret/1+23 " * 100, limit_bytes=limit).partition("[... ")
    assert {*head.split(), *tail.partition("...]")[2].split()} <= {"sk-secret/1+23"}


@given(
    st.lists(st.binary() | st.sampled_from([b"\n", b"\r", b"a b\n", b"\0" * 40])),
    st.integers(2, 200),
    st.integers(2, 9),
)
def test_any_stream_gives_bounded_clean_text_however_it_is_split(chunks, size, lines):
    text = shown(*chunks, limit_bytes=size, limit_lines=lines)
    assert text == shown(b"".join(chunks), limit_bytes=size, limit_lines=lines)
    assert len(text.encode()) <= size + 50
    assert text.count("\n") <= lines + 1
    assert not {"\0", "\x1b", "\r"} & set(text)
