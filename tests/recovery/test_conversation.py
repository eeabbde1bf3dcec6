from hypothesis import given
from hypothesis import strategies as st

from pawl.journal import events
from pawl.journal.conversation import Conversation, size_of
from pawl.journal.messages import Call, Prompt, Reply, Text, ToolResult, Usage

MOVES = ["reply", "refusal", "start", "finish", "tell", "mask", "summarise", "drop"]


def event_for(move, number, conversation):
    """An event that could be journalled next: the one that `move` names, if that is allowed."""
    if move == "tell":
        return events.PromptAdded("A nudge.")
    step = conversation.steps + 1
    if conversation.unanswered:
        call = conversation.unanswered[0]
        if move == "start":
            return events.ToolStarted(step, call.id, call.name, {})
        return events.ToolFinished(step, call.id, call.name, call.id + " " * number * 100, 0)
    starts = [i for i, message in enumerate(conversation.messages) if isinstance(message, Reply)]
    upto = [*starts, len(conversation.messages)][number % (len(starts) + 1)]
    calls = [Call(f"{step}.{n}", "read_file", "{}") for n in range(number % 4)]
    reply = Reply("m", (Text("é"), *calls), "refusal" if move == "refusal" else "stop", Usage(9, 9))
    return {
        "mask": events.ResultsHidden(upto),
        "summarise": events.Summarised(upto, "Notes."),
        "drop": events.ReasoningDropped(),
    }.get(move, events.ModelReplied(step, reply, "agent", 0, False, 0))


@given(st.lists(st.tuples(st.sampled_from(MOVES), st.integers(0, 9)), min_size=30, max_size=80))
def test_any_prefix_of_a_journal_folds_to_a_valid_conversation(moves):
    conversation, finished = Conversation(), []
    conversation.apply(events.PromptAdded("The task."))
    for move, number in moves:
        conversation.apply(event := event_for(move, number, conversation))
        if isinstance(event, events.ToolFinished):
            finished.append(event.call_id)

        waiting = []
        for message in conversation.messages:
            if isinstance(message, ToolResult):
                assert message.call_id == waiting.pop(0).id
                own_id = f'"r{finished.index(message.call_id) + 1}"'
                assert message.text.startswith(message.call_id) or own_id in message.text
            else:
                assert not waiting
                waiting = message.calls if isinstance(message, Reply) else []
        assert waiting == conversation.unanswered
        assert conversation.messages[0] == Prompt("The task.")
        assert conversation.size == sum(map(size_of, conversation.messages))
