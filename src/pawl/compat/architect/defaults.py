"""The defaults that scripts rely on when they call pawl by the name `architect`."""

from collections.abc import Mapping
from typing import Any

from pawl.settings.load import Layer

AGENT = {"max_steps": 20}
"""The defaults of each agent."""
GATE = {"timeout": 60}
"""The defaults of each gate."""

DEFAULTS: Mapping[str, Any] = {
    "llm": {"timeout": 60, "retries": 2},
    "agents": {
        "build": {"max_steps": 50},
        "plan": {"max_steps": 20},
        "review": {"max_steps": 20},
        "resume": {"max_steps": 15},
    },
    "costs": {"attempt_budget_usd": 0},
    "workspace": {"allow_delete": False},
    "context": {
        "max_tool_result_tokens": 2000,
        "max_context_tokens": 80_000,
        "keep_recent_steps": 4,
        "summarize_after_steps": 8,
    },
    "indexer": {"enabled": True},
    "sessions": {"cleanup_after_days": 7},
    "commands": {"default_timeout": 30, "max_output_lines": 200},
}


def _apply_item_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the user's agents and gates, each with architect's defaults filled in."""
    gates = values.get("guardrails", {}).get("quality_gates", ())
    return {
        "agents": {name: AGENT | agent for name, agent in values["agents"].items()},
        "guardrails": {"quality_gates": [GATE | gate for gate in gates]},
    }


LAYER = Layer("the defaults of architect", DEFAULTS, "default", _apply_item_defaults)
