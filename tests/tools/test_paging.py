"""Ranged reads: capped, and complete when their footers are followed."""

import io
import re

from hypothesis import given
from hypothesis import strategies as st

from pawl.tools.paging import MAX_LINES, read_page


def read(data, start_line=1, end_line=None, start_byte=0, limit_bytes=32_000):
    return read_page(
        io.BytesIO(data),
        start_line=start_line,
        end_line=end_line,
        start_byte=start_byte,
        limit_bytes=limit_bytes,
    )


def test_a_small_file_comes_back_as_its_text():
    assert read(b"\xef\xbb\xbfone\ntwo\n") == "one\ntwo\n"


def test_a_range_says_where_it_lies():
    assert read(b"a\nb\nc\nd", 2, 3) == "b\nc\n[Lines 2-3 of 4.]"
    assert read(b"a\nb\nc\nd\n", 3, 99) == "c\nd\n[Lines 3-4 of 4.]"


def test_a_read_that_shows_nothing_says_why():
    assert "Empty" in read(b"")
    assert "the last line is 2" in read(b"a\nb\n", 9)
    assert "before start_line" in read(b"a\nb\n", 2, 1)
    assert "line 1 ends before byte 5" in read(b"a\nbbbbbbbb\n", start_byte=5)


def test_short_lines_are_capped_by_their_number():
    assert read(b"x\n" * 500_000, 200_001).endswith(
        f"of 500000. The rest is cut. Read on with start_line={200_001 + MAX_LINES}.]"
    )


PIECES = st.sampled_from([b"\n", b"word ", "é€😀".encode() * 9, b"\xe9", b"\0", b"x" * 70])


@given(st.lists(PIECES, min_size=1, max_size=40).map(b"".join), st.integers(180, 400))
def test_following_the_footers_reads_everything_once(data, limit):
    seen, position = "", {}
    while True:
        result = read(data, **position, limit_bytes=limit)
        assert len(result.encode()) <= limit
        text, _, footer = result.partition("\n[")
        seen += text + "\n" * footer.startswith("Lines")
        position = {name: int(at) for name, at in re.findall(r"(\w+)=(\d+)", footer)}
        if not position:
            break
    whole = data.decode(errors="replace").replace("\0", "\ufffd")
    assert seen in (whole, whole + "\n")
