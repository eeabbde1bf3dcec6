"""Plans are read as their authors meant them."""

import subprocess

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pawl.failures.fault import Fault
from pawl.workflows.plans.order import resolve_dependencies
from pawl.workflows.plans.parser import parse_plan
from pawl.workflows.plans.parser.gate_commands import split_commands
from pawl.workflows.plans.plan import Plan

PLAN = """---
model: small
---
# Greeter

## Scope Contract
### Forbidden Actions
- Do not modify `LICENSE` or `vendor/**`.
- Do not modify `api.py` until Slice 2.
- Do not modify `parse()` in `cli.py`.
- Never call `os.system`.

## Acceptance Criteria
### Slice 1: It greets
- A greeting is printed.

## Slices
### Slice 1: Greet [scope: src/**, a.{js,css}] {#slice-1}
Say **hello**.

**Commit**: `feat: greet`
**WorkerTimeoutMs**: 90000
**Gate timeout**: 2m
**Validation Gate**:
```bash
test -f src/greet.py
```

### Slice 2b — Wave: twice `[P, depends: Slice 1]` [competitive]
- **Files**: `wave.py` (new, like `greet.py`), [b.py](b.py)
- **Gate**: `pytest -q` exits 0

### ✅ Slice 3: Old

## Stop Conditions
- The tests hang.
"""


def read(text):
    return parse_plan(text, "plan.md")


def only(body):
    return read(f"### Slice 1: One\n{body}\n").slices[0]


def numbered(*tags):
    return "".join(f"### Slice {n}: Step {tag}\nWork.\n" for n, tag in enumerate(tags, 1))


def test_a_plan_is_read_in_full_and_survives_the_journal():
    plan = read(PLAN)
    first, second, third = plan.slices
    assert (plan.title, plan.model, plan.forbidden) == (
        "Greeter",
        "small",
        ("LICENSE", "vendor/**"),
    )
    assert "os.system" in plan.context
    assert plan.context.endswith("The tests hang.")
    assert (first.title, first.line, first.scope) == ("Greet", 18, ("src/**", "a.js", "a.css"))
    assert (first.commit, first.worker_timeout, first.gate_timeout) == ("feat: greet", 90, 120)
    assert "Say **hello**." in first.text
    assert (second.id, second.title, second.depends) == ("2b", "Wave: twice", ("1",))
    assert (second.parallel, second.competitive, second.scope) == (True, 3, ("wave.py", "b.py"))
    assert (third.done, third.text) == (True, "### ✅ Slice 3: Old")
    assert plan.warnings == ()
    assert msgspec.json.decode(msgspec.json.encode(plan), type=Plan) == plan


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + PLAN.replace("\n", "\r\n"),
        PLAN.replace(" ", "\xa0"),
        PLAN.replace("Slice ", "Slice\t").replace("**: ", "**:\t").replace("- ", "-\t"),
        PLAN.replace("Slice", "SLICE").replace("Gate", "GATE").replace("[P, dep", "[p, DEP"),
    ],
)
def test_a_plan_reads_the_same_however_it_was_typed(saved):
    def meaning(plan):
        return plan.forbidden, [msgspec.structs.replace(part, text="") for part in plan.slices]

    assert meaning(read(saved)) == meaning(read(PLAN))


@pytest.mark.parametrize(
    ("value", "ids"),
    [
        ("Slice 2 (unlike Slice 1), Slice 3.", "23"),
        ("S1-S3 all green", "123"),
        ("Slice 1 through Slice 3", "123"),
        ("Slices 1, 2 and 03", "123"),
        ("Slice 1 + 40 tests green", "1"),
        ("Slice 1. Independent of Slice 2", "1"),
        ("Phase-X Slice 3, Slice 2", "2"),
        ("None (parallel-safe with Slice 1)", ""),
        ("All prior slices", "123"),
        ("\n- Slice 1\n- Slice 3", "13"),
    ],
)
def test_dependencies_are_the_ids_that_are_declared(value, ids):
    plan = read(f"{numbered('', '', '', '')}\n**Depends On**: {value}\n")
    assert plan.slices[3].depends == tuple(ids)


@pytest.mark.parametrize(
    ("body", "gate"),
    [
        ("**Gate**: `make a` prints `ok 1` and `ok 2`", ["make a"]),
        ("- Validation: `make a` green AND `make b`", ["make a", "make b"]),
        ("**Validation gate:**\n`pytest` — all pass", ["pytest"]),
        ("**Gate**: `make a`\n```\nmake a\n```", ["make a"]),
        ("**Gates** (both):\n```\na\n```\nAND\n```r\nb # why\n```", ["a", "b"]),
        ("**Gate**:\n```\na\n```\nExpected output:\n```\nb\n```", ["a"]),
        ("**Gate**:\n```\n# note\necho 'a\n# b' \\\n  c\n```", ["echo 'a\n# b' \\\n  c"]),
        ("- **Gate**:\n  ```bash\nmake a\n  ```", ["make a"]),
        ("**Build command**: `echo PASS`\n**Test command**: `make a`", ["make a"]),
        ("**Gate**: `README.md` has a table", []),
        ("**Gate**: `grep old a.py` finds nothing", []),
        ("**Gate**:\n- [ ] `make a` is quick\n\n**Notes**:\n```bash\nrm a\n```", []),
        ("**Gate**:\n```pwsh\nTest-Path a\n```", []),
    ],
)
def test_a_gate_is_what_was_meant_to_be_run(body, gate):
    assert list(only(body).gate) == gate


@pytest.mark.parametrize(
    ("commands", "passes"),
    [
        ("cd sub\nname=here\ntest -f $name", True),
        ("cd sub && test -f here\ncd sub && test -f here", True),
        ("grep -q a <<END\nit's a\nEND\ntrue", True),
        ("false; test $? -eq 1", True),
        ("false && true\ntrue", False),
        ("! true\ntrue", False),
        ("true && exit 0\nfalse", False),
        ("for name in gone here; do\n  test -f sub/$name\ndone", False),
    ],
)
def test_the_script_stops_at_the_first_failure(tmp_path, commands, passes):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/here").touch()
    script = only(f"**Gate**:\n```bash\n{commands}\n```").script
    assert (subprocess.run(["bash", "-c", script], cwd=tmp_path).returncode == 0) == passes


@pytest.mark.parametrize(
    ("body", "scope"),
    [
        ("**Files**:\n- `a.py` — calls `b.py`\n  - a detail\n- Create `c/`", ["a.py", "c/"]),
        ("**Files to create**: a.py\n**Files to modify**: `b c.py`", ["a.py", "b c.py"]),
        ("**Files**:\n\n| File | Why |\n|---|---|\n| `a.py` | new |", ["a.py"]),
        ("**Files**:\n- `a.py`\n- **New**: `b.py`\n- **Gate**: `make a`", ["a.py", "b.py"]),
        pytest.param("**Files**: " + "a/b/c/d, " * 99 + "and so on", [], id="long prose"),
        ("**Scope**: `parseArgs`, `run`", []),
        ("**Scope**: the `estimate` function in `cost.py`", []),
        ("**Files**:\n- `a.py`\n- and its tests", []),
        ("**Context Files**: `a.py`\n**Files to read (not modify)**: `b.py`", []),
    ],
)
def test_only_a_plain_list_of_paths_is_a_scope(body, scope):
    assert list(only(body).scope) == scope


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("# Empty", "1: there is no slice"),
        (numbered("") * 2, "3: slice 1 is also at plan.md:1"),
        ("### Slice 1: A\n## End", "1: slice 1 is empty"),
        (numbered("[needs: 7]"), "1: slice 1 depends on slice 7"),
        (numbered("[dep: S2]", "[dep: S1]"), "1: a cycle of dependencies: slice 1 needs 2 needs 1"),
        (numbered("[scope: ../a]"), "1: a scope must"),
        (numbered("") + "**Gate**:\n```\na", "4: this code fence"),
        (numbered("") + "```sh\na\n### Slice 2: B\n```sh\nb\n```", "3: this code fence"),
        (numbered("") + "###Slice 2: B", "3: start a slice's line"),
        (numbered("") + "<!--\n### Slice 2: B", "3: this HTML hides"),
        (numbered("") + "**Gate**: `grep 'a b`", "3: this gate leaves"),
        (numbered("") + "**Gate timeout**: 30", "3: '30' is not a time limit"),
        pytest.param(numbered(*[""] * 501), "1001: a plan has at most 500 slices", id="many"),
        pytest.param("a" * 10_001, "1: a line has at most", id="long"),
    ],
)
def test_an_error_names_its_line(text, error):
    with pytest.raises(Fault, match=f"plan.md:{error}"):
        read(text)


def test_parallel_slices_start_together_and_the_next_waits_for_them_all():
    waits = resolve_dependencies(read(numbered("", "[P]", "[P]", "", "[depends: none]")))
    assert waits == {"1": set(), "2": {"1"}, "3": {"1"}, "4": {"2", "3"}, "5": set()}


@given(st.permutations(range(1, 7)), st.data())
def test_the_order_honours_any_dependencies_that_have_no_cycle(ranking, data):
    choices = [[0, *ranking[: ranking.index(n)]] for n in range(1, 7)]
    needs = [data.draw(st.sampled_from(choice)) for choice in choices]
    plan = read(numbered(*(f"[depends: Slice {need}]" if need else "" for need in needs)))
    order = list(resolve_dependencies(plan))
    assert sorted(order) == list("123456")
    for part in plan.slices:
        assert all(order.index(need) < order.index(part.id) for need in part.depends)


@given(st.lists(st.text('ab #\\"$(){};&|<\n', max_size=12), min_size=1, max_size=4))
def test_quoted_text_in_a_gate_is_kept_byte_for_byte(texts):
    commands = tuple(f"grep '{text}' file" for text in texts)
    assert only("**Gate**:\n```bash\n" + "\n".join(commands) + "\n```").gate == commands


@given(st.lists(st.sampled_from(PLAN.split("\n")) | st.text("`*[]()-:#S1 ", max_size=9)))
def test_any_jumble_is_a_plan_or_an_error_with_a_line(lines):
    try:
        plan = read("\n".join(lines))
    except Fault as fault:
        evidence = fault.evidence
    else:
        assert len(resolve_dependencies(plan)) == len(plan.slices)
        return
    assert evidence.startswith("plan.md:")


@pytest.mark.parametrize(
    "command", ["{ a; }>log", "cat <<END-OF\nx\nEND-OF", "a |&\n  b", "test a\\ #x && b"]
)
def test_a_gate_command_is_kept_whole(command):
    assert split_commands(f"{command}\nnext") == [command, "next"]
