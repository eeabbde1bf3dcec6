import pytest
from hypothesis import given
from hypothesis import strategies as st

from pawl.journal.events import TextStreamed
from pawl.journal.messages import Call, Reasoning, Reply, Text
from pawl.journal.stream_redaction import StreamRedactor
from pawl.secrets.detection import secrets_in
from pawl.secrets.files import holds_secrets, variables_in
from pawl.secrets.redaction import Redactor, map_strings

SECRET = "tr0ub4dor-and-3-horses"
REDACTOR = Redactor({SECRET: "[secret:X]"})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", f"\ufeffexport DB_PASSWORD={SECRET} # the old one\r\n"),
        (".env", f'A="never closed\nDB_PASS = "{SECRET}"\n'),
        (".env", f"# apiToken='{SECRET}'"),
        (".env", f"DATABASE_URL=postgres://app:{SECRET}@db/app"),
        (".env", f"DB=Server=db;Password={SECRET};Port=1"),
        (".npmrc", f"//registry.example.com/:_authToken={SECRET}"),
        (".netrc", f"machine example.com login me password {SECRET}"),
        ("secrets.json", f'{{"a": {{"API_KEY": "{SECRET}"}}}}'),
    ],
)
def test_files_are_read_as_people_write_them(name, text):
    pairs = variables_in(name, text.encode())
    assert {part for pair in pairs for _, part in secrets_in(*pair, in_file=True)} == {SECRET}


@pytest.mark.parametrize(
    "variable",
    [
        "NODE_ENV=development",
        "POSTGRES_PASSWORD=postgres",
        "PWD=/home/me/project",
        "TOKEN_URL=https://example.com/oauth/token",
        "GITHUB_SHA=9fceb02d0ae598e95dc970b74767f19372d61af8",
        "GIT_AUTHOR_NAME=Some Body",
        "API_KEY=${OTHER_KEY}",
        "MODEL=Qwen/Qwen2.5-Coder-32B-Instruct",
    ],
)
def test_ordinary_values_are_not_secrets(variable):
    assert not [*secrets_in(*variable.split("="), in_file=False)]


def test_samples_hold_no_secrets():
    assert all(map(holds_secrets, [".env", ".env.production", "prod.env"]))
    assert not any(map(holds_secrets, [".env.example", "sample.env", "env.py"]))


@given(st.lists(st.sampled_from([SECRET, SECRET[:7], "t", " "])), st.integers(1, 30))
def test_a_stream_is_redacted_alike_however_it_is_split(words, size):
    text, streams = "".join(words), StreamRedactor()
    pieces = [TextStreamed(text[at : at + size]) for at in range(0, len(text), size)]
    shown = [streams.redact("", piece, REDACTOR) for piece in pieces] + [*streams.flush("")]
    assert "".join(event.text for event in shown) == REDACTOR.hide(text)


@given(st.integers(4, len(SECRET) - 4), st.sampled_from(["…", "\n[... 9 bytes left out ...]\n"]))
def test_both_halves_of_a_cut_secret_are_hidden(at, cut):
    text = f"a {SECRET[:at]}{cut}{SECRET[at:]} b"
    assert REDACTOR.redact(text) == f"a [secret:X]{cut}[secret:X] b"


def test_signed_blocks_and_ids_are_left_alone():
    kept = Reasoning({"thinking": SECRET}), Text(SECRET, {"thought_signature": "abc"})
    reply = map_strings(Reply("m", (*kept, Call(SECRET, "tool", SECRET))), REDACTOR.redact)
    assert reply.parts == (*kept, Call(SECRET, "tool", "[secret:X]"))
