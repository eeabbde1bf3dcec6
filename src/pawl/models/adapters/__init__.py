"""The adapters. Each translates pawl's requests and replies for one way of reaching a model."""

from pawl.models.interface import Endpoint, Model
from pawl.settings.sections.core import LlmSettings


def build_adapter(endpoint: Endpoint, llm: LlmSettings) -> Model:
    """Return the adapter for the endpoint's wire protocol, importing only that adapter.

    Nothing touches the network until the first request.
    """
    match endpoint.wire:
        case "chat":
            from pawl.models.adapters.openai_chat import ChatAdapter

            return ChatAdapter(endpoint, llm)
        case "responses":
            from pawl.models.adapters.openai_responses import ResponsesAdapter

            return ResponsesAdapter(endpoint, llm)
        case "messages":
            from pawl.models.adapters.anthropic_messages import MessagesAdapter

            return MessagesAdapter(endpoint, llm)
