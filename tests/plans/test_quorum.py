import pytest

from pawl.workflows.plans.quorum import largest_group_by_terms, parse_largest_group

from rig import DONE, KEY, call, error, say

PLAN = "# Cache\n\n### Slice 1: Cache the totals\n\nMake totals quick.\n"
MODELS = ["anthropic/one", "anthropic/two", "anthropic/three"]
LRU = "Wrap compute_total in functools.lru_cache, keyed by the invoice id."
REDIS = "Store rows in a Redis hash with an expiry."
VIEW = "Create a materialised Postgres view, refreshed nightly."


def run_plan(project, turns, judge="No idea.", **quorum):
    """`turns` has each panelist's reply, and may be changed before a resume."""

    def script(request):
        if not request.tools:
            return say(judge)
        if "one of a panel" not in request.text:
            return DONE
        assert "write_file" not in request.tools
        return turns[MODELS.index(f"anthropic/{request.body['model']}")]

    project.commit({"plan.md": PLAN})
    project.config(quorum={"mode": "always", "models": MODELS} | quorum)
    project.serve(script)
    return project.cli("run-plan", "plan.md", "--json")


def notices(project):
    return [event["code"] for event in project.events("noticed")]


def test_identical_answers_agree_with_no_judge_and_join_the_prompt(project):
    run_plan(project, [say(LRU)] * 3).exits(0)
    assert len(project.model.requests) == 4
    assert LRU in project.turns[-1].text


def test_the_judge_sees_through_different_wording(project):
    turns = [say(REDIS), say("Memoise the sum in process."), say(LRU)]
    run_plan(project, turns, judge='```json\n{"groups": [[1], [3, 2]]}\n```').exits(0)
    assert LRU in project.turns[-1].text
    assert REDIS not in project.turns[-1].text


@pytest.mark.provokes("quorum-no-consensus")
@pytest.mark.provokes("quorum-unjudged")
def test_unrelated_answers_are_all_shown_and_not_asked_for_again(project):
    failure = run_plan(project, [say(LRU), say(REDIS), say(VIEW)]).fails(1, "quorum-no-consensus")
    assert all(answer in failure["evidence"] for answer in (LRU, REDIS, VIEW))
    project.cli("resume", "--json").fails(1, "quorum-no-consensus")
    assert len(project.model.requests) == 4


@pytest.mark.provokes("panelist-dropped")
@pytest.mark.recovers("panelist-dropped")
def test_a_late_panelist_is_dropped(project):
    run_plan(project, [say(LRU), say(LRU), say(VIEW).but(delay=30)], panelist_timeout=3).exits(0)
    assert "panelist-dropped" in notices(project)


@pytest.mark.provokes("quorum-too-few")
def test_a_resume_asks_only_the_panelists_that_were_missing(project):
    turns = [say(LRU), error(401), error(401)]
    run_plan(project, turns).fails(1, "quorum-too-few")
    turns[1:] = [say(LRU)] * 2
    project.cli("resume", "--json").exits(0)
    assert [request.body["model"] for request in project.turns].count("one") == 1


def test_a_simple_slice_gets_no_panel_in_auto_mode(project):
    run_plan(project, [call("give_up", reason="Not to be asked.")] * 3, mode="auto").exits(0)
    assert len(project.model.requests) == 1


def test_boilerplate_and_the_tasks_own_words_are_no_agreement():
    opening = "I studied the repository carefully. Conventions matter, and coverage stays high. "
    answers = [f"{opening}Quick monthly totals: {each}" for each in ("Redis.", "A Postgres view.")]
    assert largest_group_by_terms(answers, "Quick monthly totals") == [0]


def test_another_order_and_grammar_still_agree():
    reworded = "Key an lru_cache from functools on invoice ids, wrapping compute_total."
    assert largest_group_by_terms([REDIS, LRU, reworded], PLAN) == [1, 2]


@pytest.mark.parametrize("reply", ["", "Yes", '{"groups": [[1, 1, 2]]}', '{"groups": [[1, 2]]}'])
def test_a_judgement_must_place_every_answer_once(reply):
    assert parse_largest_group(reply, 3) is None


def test_parallel_slices_each_get_a_preset_panel_of_the_providers_with_keys(project):
    def script(request):
        if "one of a panel" in request.text:
            return say(LRU)
        name = "a.txt" if "Slice 1" in request.text else "b.txt"
        return DONE if request.results else call("write_file", path=name, content=LRU)

    project.commit({"plan.md": "# Two\n\n### Slice 1: A [P]\n\nA.\n\n### Slice 2: B [P]\n\nB.\n"})
    del project.env["OPENAI_API_KEY"]
    project.serve(script)
    project.cli("run-plan", "plan.md", "--quorum=speed", "--json").exits(0)
    assert sum("haiku" in request.body["model"] for request in project.turns) == 6
    assert project.has("a.txt")
    assert project.has("b.txt")


def test_a_preset_counts_the_keys_in_the_key_file(project):
    project.write({".forge/secrets.json": f'{{"ANTHROPIC_API_KEY": "{KEY}"}}'})
    del project.env["ANTHROPIC_API_KEY"], project.env["OPENAI_API_KEY"]
    project.commit({"plan.md": PLAN})
    project.serve(lambda request: say(LRU) if "one of a panel" in request.text else DONE)
    project.cli("run-plan", "plan.md", "--quorum=power", "--json").exits(0)
    panel = [turn for turn in project.turns if "one of a panel" in turn.text]
    assert len({turn.body["model"] for turn in panel}) == 2
