"""One model as a run knows it: its price, its limits, and how it has been doing."""

import time

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.state import RunState
from pawl.models.adapters import connect, scripted
from pawl.models.endpoints import litellm_access, needs_litellm, resolve
from pawl.models.keys import Keys
from pawl.models.prices import Rates, Tier, rates
from pawl.models.protocol import Endpoint, Model
from pawl.settings.schema import Settings

_FREE = Rates(True, None, (Tier(input=0, output=0, cache_read=0, cache_write=0),))
_WINDOW_IF_UNKNOWN = 128_000
_SMALLEST_WINDOW_GUESSED = 4096
_FAILURES_BEFORE_FAILING_OVER = 3
_WAIT_WORTH_FAILING_OVER = 30
_SECONDS_BEFORE_ANOTHER_CHANCE = 300


class Channel:
    """Shared by all workers, so that they back off together and learn from each other."""

    def __init__(self, name: str, settings: Settings, keys: Keys, state: RunState) -> None:
        llm, self.name = settings.llm, name
        self._model: Model | Endpoint
        self._llm = llm
        if name.startswith(scripted.PREFIX):
            self._model, self.rates = scripted.ScriptedModel(name, state), _FREE
            self.may_cut_prompts = False
        elif needs_litellm(name, llm):
            from pawl.models.adapters.litellm import LitellmModel

            self._model = LitellmModel(name, llm, *litellm_access(name, llm, keys))
            self.rates, self.may_cut_prompts = rates(name, settings.costs.prices_file), False
        else:
            endpoint = resolve(name, llm, keys, primary=name == llm.model)
            self._model, self.rates = endpoint, rates(name, settings.costs.prices_file)
            self.may_cut_prompts = not endpoint.official
        self.has_answered = False
        self._window = (llm.context_window if name == llm.model else None) or self.rates.window
        self._output = llm.max_output_tokens
        self._failures = 0
        self._ready_at = self._benched_until = 0.0

    @property
    def model(self) -> Model:
        """The wire is loaded last of all, while git is already taking the first snapshot."""
        if isinstance(self._model, Endpoint):
            self._model = connect(self._model, self._llm)
        return self._model

    @property
    def max_output(self) -> int | None:
        if not self._window:
            return self._output
        usual = 32_000 if self._window >= 200_000 else min(16_000, self._window // 4)
        return min(self._output or usual, self._window // 2)

    @property
    def room(self) -> int:
        """Tokens for the prompt."""
        return (self._window or _WINDOW_IF_UNKNOWN) - (self.max_output or 0)

    @property
    def wait(self) -> float:
        return max(0, self._ready_at - time.monotonic())

    @property
    def is_benched(self) -> bool:
        """Whether a fallback should go first."""
        return time.monotonic() < self._benched_until

    def answered(self) -> None:
        self.has_answered, self._failures, self._benched_until = True, 0, 0

    def failed(self, wait: float | None) -> None:
        now = time.monotonic()
        self._failures += 1
        self._ready_at = max(self._ready_at, now + (wait or 0))
        gone = wait is None or wait > _WAIT_WORTH_FAILING_OVER
        if gone or self._failures >= _FAILURES_BEFORE_FAILING_OVER:
            self._benched_until = now + max(wait or 0, _SECONDS_BEFORE_ANOTHER_CHANCE)

    def learn_limits(self, refusal: Fault, prompt_tokens: int) -> bool:
        """Believe the server over the price list. True if replies will now be asked shorter."""
        before = self.max_output
        if stated := refusal.facts.get("max_output"):
            self._output = stated
        elif refusal.row is catalog.CONTEXT_OVERFLOW:
            stated = refusal.facts.get("window")
            believed = self._window or float("inf")
            # Less a quarter for the reply, this leaves less room than the refused prompt took.
            guess = max(prompt_tokens * 9 // 8, _SMALLEST_WINDOW_GUESSED)
            self._window = stated if stated and stated < believed else int(min(guess, believed))
        return self.max_output != before
