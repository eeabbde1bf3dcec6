"""From an endpoint to a model, loading only the adapter that it needs."""

from pawl.models.protocol import Endpoint, Model
from pawl.settings.sections.core import Llm


def connect(endpoint: Endpoint, llm: Llm) -> Model:
    """Nothing touches the network until the first request."""
    match endpoint.wire:
        case "chat":
            from pawl.models.adapters.openai_chat import Chat

            return Chat(endpoint, llm)
        case "responses":
            from pawl.models.adapters.openai_responses import Responses

            return Responses(endpoint, llm)
        case "messages":
            from pawl.models.adapters.anthropic_messages import Messages

            return Messages(endpoint, llm)
