"""What a run knows of one model: its prices, its limits and its recent failures."""

import time

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.state import RunState
from pawl.models.adapters import build_adapter, scripted
from pawl.models.endpoints import needs_litellm, resolve_endpoint
from pawl.models.interface import Endpoint, Model, ProviderFault
from pawl.models.keys import Keys
from pawl.models.prices import PriceTier, Rates, rates_for
from pawl.settings.schema import Settings

_FREE = Rates(True, None, (PriceTier(input=0, output=0, cache_read=0, cache_write=0),))
_WINDOW_IF_UNKNOWN = 128_000
_SMALLEST_WINDOW_GUESSED = 4096
_FAILURES_BEFORE_FAILING_OVER = 3
_WAIT_WORTH_FAILING_OVER = 30
_DEMOTION_SECONDS = 300


class ModelState:
    """One model's adapter, prices, limits and recent failures in a run.

    All workers share it, so that they back off together and use the limits that any has learnt.
    """

    def __init__(self, name: str, settings: Settings, keys: Keys, state: RunState) -> None:
        llm, self.name = settings.llm, name
        self._model: Model | Endpoint
        self._llm = llm
        if name.startswith(scripted.PREFIX):
            self._model, self.rates = scripted.ScriptedModel(name, state), _FREE
            self.may_cut_prompts = False
        elif needs_litellm(name, llm):
            from pawl.models.adapters.litellm import LitellmAdapter

            self._model = LitellmAdapter(name, llm, keys)
            self.rates, self.may_cut_prompts = rates_for(name, settings.costs.prices_file), False
        else:
            endpoint = resolve_endpoint(name, llm, keys, primary=name == llm.model)
            self._model, self.rates = endpoint, rates_for(name, settings.costs.prices_file)
            self.may_cut_prompts = not endpoint.official
        self.has_answered = False
        self._window = (llm.context_window if name == llm.model else None) or self.rates.window
        self._output = llm.max_output_tokens
        self._failures = 0
        self._ready_at = self._demoted_until = 0.0

    @property
    def model(self) -> Model:
        """The model's adapter. It is loaded late, while git is taking the first snapshot."""
        if isinstance(self._model, Endpoint):
            self._model = build_adapter(self._model, self._llm)
        return self._model

    @property
    def max_output(self) -> int | None:
        """The limit on a reply's tokens, or None if none is set and the window is unknown."""
        if not self._window:
            return self._output
        default = 32_000 if self._window >= 200_000 else min(16_000, self._window // 4)
        return min(self._output or default, self._window // 2)

    @property
    def prompt_capacity(self) -> int:
        """The tokens that a prompt may have: the context window less the reply's limit."""
        return (self._window or _WINDOW_IF_UNKNOWN) - (self.max_output or 0)

    @property
    def seconds_to_wait(self) -> float:
        """The seconds until the model may be asked again."""
        return max(0, self._ready_at - time.monotonic())

    @property
    def is_demoted(self) -> bool:
        """Whether recent failures mean that a fallback should be tried first."""
        return time.monotonic() < self._demoted_until

    def record_success(self) -> None:
        """Record a reply, which clears the count of failures and any demotion."""
        self.has_answered, self._failures, self._demoted_until = True, 0, 0

    def record_failure(self, wait: float | None) -> None:
        """Record a failure, and demote the model if it keeps failing or is away for long.

        `wait` is the seconds until the next try, or None if there is to be none.
        """
        now = time.monotonic()
        self._failures += 1
        self._ready_at = max(self._ready_at, now + (wait or 0))
        is_unavailable = wait is None or wait > _WAIT_WORTH_FAILING_OVER
        if is_unavailable or self._failures >= _FAILURES_BEFORE_FAILING_OVER:
            self._demoted_until = now + max(wait or 0, _DEMOTION_SECONDS)

    def learn_limits(self, refusal: Fault, prompt_tokens: int) -> bool:
        """Adopt the limits that a refusal states or implies, over those of the price list.

        Return whether the limit on replies has changed.
        """
        if not isinstance(refusal, ProviderFault):
            return False
        before = self.max_output
        if refusal.max_output:
            self._output = refusal.max_output
        elif refusal.row is catalog.CONTEXT_OVERFLOW:
            stated = refusal.window
            known = self._window or float("inf")
            # Less a quarter for the reply, this leaves less room than the refused prompt took.
            guess = max(prompt_tokens * 9 // 8, _SMALLEST_WINDOW_GUESSED)
            self._window = stated if stated and stated < known else int(min(guess, known))
        return self.max_output != before
