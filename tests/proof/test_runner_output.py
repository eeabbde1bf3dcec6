import pytest

from pawl.proof.runner_output import bare_case_name, read_cases

OUTPUTS = {
    "pytest": "FAILED a.py::TestA::adds[1] - no\n== 1 failed, 2 passed, 1 skipped in 0.1s ==",
    "unittest": "FAIL: adds (a.A.adds)\nRan 4 tests in 0.0s\n\nFAILED (failures=1, skipped=1)",
    "node": (
        "    not ok 1 - adds\nnot ok 3 - suite\n  ---\n  failureType: 'subtestsFailed'\n"
        "# pass 2\n# fail 1\n# skipped 1"
    ),
    "jest": "  ● suite › adds\nTests:       1 failed, 1 skipped, 2 passed, 4 total",  # noqa: RUF001
    "vitest": " FAIL  a.test.js > suite > adds\n      Tests  1 failed | 2 passed | 1 skipped (4)",
    "cargo": "test tests::adds ... FAILED\ntest result: FAILED. 2 passed; 1 failed; 1 ignored",
}


@pytest.mark.parametrize("runner", OUTPUTS)
def test_failures_are_named_and_skipped_cases_do_not_count_as_run(runner):
    cases = read_cases(OUTPUTS[runner])
    assert ([*map(bare_case_name, cases.failed)], cases.ran, cases.names_all_failures) == (
        ["adds"],
        3,
        True,
    )


@pytest.mark.parametrize(
    "output", ["ERROR tests/test_a.py", "not ok 1 - /a/b.test.js", "FAIL\tcalc [build failed]"]
)
def test_a_file_that_does_not_load_is_not_a_case(output):
    cases = read_cases(output)
    assert (cases.unloaded, cases.failed) == (True, set())
