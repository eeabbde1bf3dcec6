import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings import yaml_reader
from pawl.settings.documents import MAX_BYTES, read_document, validate_as, validate_values
from pawl.settings.schema import Settings
from pawl.settings.validation import walk_keys

CLEAN = "llm:\n  model: café\n  timeout: 30\n  stream: false\n"
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "pawl.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return validate_as(read_document(path), Settings, path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("30", '"30"').replace("false", "Off"),
        CLEAN.replace("30", "030\t# seconds"),
        "---\n" + CLEAN + "costs:\n",
        "llm:\n  <<: [{timeout: 30, model: x}, {timeout: 1, stream: no}]\n  model: café",
        json.dumps({"llm": {"model": "café", "timeout": 30, "stream": False}}, indent="\t"),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(read, content):
    assert read(content) == read(CLEAN)


@pytest.mark.parametrize("content", ["", "# nothing yet\n", "---\n"])
def test_an_empty_file_gives_the_defaults(read, content):
    assert read(content) == Settings()


@pytest.mark.parametrize("word", ["no", "off", "true", "True", "3.10", "010", "1:30", "2027-01-02"])
def test_a_bare_word_is_kept_as_typed_where_text_is_expected(read, word):
    assert read(f"llm:\n  model: {word}").llm.model == word


REFUSALS = {
    "llm:\n  timout: 3": ":2: llm.timout: unknown key; did you mean timeout?",
    "llm:\n  budget_usd: 3": "did you mean costs.budget_usd?",
    "llm.model: x": "a key of its own",
    "zzz: 1": "the keys here are llm, ",
    "llm:\n  timeout: soon": ":2: llm.timeout: expected a number (above 0",
    "llm:\n  timeout: nan": "expected a number",
    "llm:\n  timeout: true": "got true",
    "llm:\n  timeout:": "got nothing",
    "run: {max_steps: 1.5}": "expected a whole number",
    "run: {confirm_mode: yollo}": "did you mean yolo?",
    "commands:\n  blocked_patterns:\n    - a\n    - (": ":4: commands.blocked_patterns[1]: not a",
    "commands: {safe_commands: ls}": "expected a list",
    "guardrails:\n  quality_gates:\n    - name: a": ":3: guardrails.quality_gates[0].command: miss",
    "llm: {}\nrun: {}\nllm: {}": ":3: 'llm' is given twice, first on line 1",
    "llm:\n\tmodel: x": "a tab stands where",
    "llm:\n  model: ! grep x": ":2: YAML tags are not read",
    'llm: {model: "a\\0"}': "NUL",
    'llm: {model: "\\UFFFFFFFF"}': "names no character",
    "llm:\n  model:\xa0x\n  timeout: 3": "line 2 holds a no-break space",
    "- llm": "expected a map of keys, got a list",
    "llm: {}\n---\nrun: {}": "single document",
    b"\x7fELF\x00\x01": "not UTF-8 or UTF-16 text",
    CLEAN.encode("cp1252"): "not UTF-8 or UTF-16 text",
    "[" * 5000: "levels deep",
    "a: &a [*a]": "levels deep",
    LAUGHS: "more than 20,000 values",
    f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 500}]": "once aliases are expanded",
    "#" * (MAX_BYTES + 1): "larger than",
}


@pytest.mark.parametrize("content", REFUSALS, ids=list(REFUSALS.values()))
def test_a_bad_file_is_refused_with_the_cause(read, content):
    with pytest.raises(Fault) as caught:
        read(content)
    assert caught.value.row is catalog.CONFIG_INVALID
    assert "pawl.yaml" in caught.value.evidence
    assert REFUSALS[content] in caught.value.evidence


def test_all_problems_are_listed_at_once(read):
    with pytest.raises(Fault, match=r"(?s):1: lm: .*:2: run\.timeout: "):
        read("lm: {}\nrun: {timeout: 0}")


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(Fault, match="Is a directory"):
        read_document(tmp_path)


@pytest.mark.parametrize(
    "line",
    ["api_key: %s", "timeout: %s", 'model: "%s', "model: *%s", "model: [%s]", "%s", "{key:%s}"],
)
def test_an_error_never_quotes_a_secret(read, line):
    with pytest.raises(Fault) as caught:
        read("llm:\n  " + line % "sk-made-up-0123456789abcdef")
    assert "made-up" not in caught.value.evidence


def nested(leaves, keys):
    return st.recursive(
        leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=8
    )


@given(nested(st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.text(), st.text()))
def test_json_reads_back_as_it_was_written(value):
    assert yaml_reader.parse(json.dumps(value).encode()) == value


@given(
    st.sampled_from([key for key, _, _ in walk_keys(Settings) if "[]" not in key]),
    nested(st.none() | st.integers() | st.floats() | st.text(), st.text() | st.integers()),
)
def test_whatever_is_fitted_without_complaint_is_a_valid_setting(key, value):
    for part in reversed(key.split(".")):
        value = {part: value}
    try:
        plain = validate_values(value, Settings, "a test")
    except Fault:
        return
    assert validate_as(plain, Settings, "a test") == validate_as(value, Settings, "a test")
