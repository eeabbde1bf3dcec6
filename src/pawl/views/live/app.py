"""The Textual app that shows a run full-screen, and its key bindings."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import ClassVar, Protocol

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.journal.observer import Observer
from pawl.views.live.output import OutputPane
from pawl.views.live.pages import LiveViewState
from pawl.views.live.status_bars import render_footer, render_header
from pawl.views.terminal_text import one_line

_SECONDS_BETWEEN_FRAMES = 0.1


class EventSource(Protocol):
    """Where the live view gets a run's events from."""

    def feed(self, view: Observer) -> bool:
        """Pass the new events to `view`, and return whether the run is still running."""


class LiveView(App[Exception]):
    """The full-screen view of a run, with a page for each unit of work."""

    CSS = """
    Static { padding: 0 1; }
    #header { border-bottom: solid ansi_bright_black; }
    #footer { border-top: solid ansi_bright_black; }
    #keys { height: 1; }
    OutputPane {
        height: 1fr; padding-left: 1; overflow: hidden scroll; scrollbar-size-vertical: 1;
    }
    """
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "turn_page(-1)", priority=True),
        Binding("right,l", "turn_page(1)", priority=True),
        Binding("up,k", "scroll(-1)", priority=True),
        Binding("down,j", "scroll(1)", priority=True),
        Binding("home,g", "top", priority=True),
        Binding("end,G", "follow", priority=True),
        Binding("s", "ask_to_stop"),
        Binding("y", "answer(True)"),
        Binding("n,escape", "answer(False)"),
        Binding("q,ctrl+c", "quit", priority=True),
    ]

    def __init__(self, source: EventSource, stop: Callable[[], object], halt: Halt | None = None):
        """Show the events of `source`.

        `stop` stops the run, and may block. `halt` is given for a run in this process, which ends
        when the view does.
        """
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self._source, self._stop, self._halt = source, stop, halt
        self._pending_prompts: list[Callable[[], None]] = []
        self._view_state, self._output = LiveViewState(), OutputPane()
        self._shown = 0
        self._is_following = self._is_live = True
        self._is_asking = self._is_stopping = False
        self._stop_error = ""

    def show(self) -> None:
        """Run the view until it quits. The mouse is not captured, so it can still select text."""
        if error := self.run(mouse=False):
            raise error

    def suspend_for_prompt(self, ask: Callable[[], str]) -> str:
        """Give the terminal to `ask`, and return its answer. Call this from another thread."""

        def suspended() -> None:
            with self.suspend():  # It does not take the screen back after an exception.
                try:
                    answer.set_result(ask())
                except Fault as fault:
                    answer.set_exception(fault)

        answer: Future[str] = Future()
        self._pending_prompts.append(suspended)
        while not wait([answer], _SECONDS_BETWEEN_FRAMES).done:
            if self._halt:
                self._halt.check()
        return answer.result()

    def compose(self) -> ComposeResult:
        """Yield the widgets, from top to bottom."""
        yield from (Static(id="header"), self._output, Static(id="footer"), Static(id="keys"))

    def on_mount(self) -> None:
        """Start redrawing at a fixed interval."""
        self.set_interval(_SECONDS_BETWEEN_FRAMES, self._draw)

    def action_turn_page(self, pages: int) -> None:
        """Move forward by `pages`, or back if it is negative."""
        self._shown = max(0, min(self._shown + pages, len(self._view_state.pages) - 1))
        self._is_following = self._shown == self._view_state.page_to_follow(self._shown)
        self._draw()

    def action_scroll(self, rows: int) -> None:
        """Scroll down by `rows`, or up if it is negative."""
        self._output.scroll_relative(y=rows, animate=False, immediate=True)

    def action_top(self) -> None:
        """Scroll to the top of the page."""
        self._output.scroll_home(animate=False, immediate=True)

    def action_follow(self) -> None:
        """Go to the latest output, and keep following it."""
        self._is_following = True
        self._output.scroll_end(animate=False, immediate=True)

    def action_ask_to_stop(self) -> None:
        """Ask the user whether to stop the run, if it is still running."""
        self._is_asking = self._is_live

    def action_answer(self, yes: bool) -> None:
        """Stop the run if the user was asked whether to, and answered yes."""
        if yes and self._is_asking:
            self._is_stopping = True
            threading.Thread(target=self._try_to_stop, daemon=True).start()
        self._is_asking = False

    def _try_to_stop(self) -> None:
        try:
            self._stop()
        except (Fault, OSError) as error:
            self._stop_error = one_line(Fault.of(error).evidence)

    def _draw(self) -> None:
        try:
            self._is_live = self._source.feed(self._view_state)
            if self._view_state.state.started_at:
                self._update_widgets(self._view_state)
            if self._pending_prompts:
                self._pending_prompts.pop()()
            if not self._is_live and self._halt and self._halt.fault:
                self.exit()
        except Exception as error:  # noqa: BLE001 - raised by `show`, once the terminal is restored
            self.exit(error)

    def _update_widgets(self, view_state: LiveViewState) -> None:
        self._is_stopping &= self._is_live
        is_reading = self._output.is_scrolled_up
        if self._is_following and not is_reading:
            self._shown = view_state.page_to_follow(self._shown)
        mode = "REVIEW" if is_reading or not self._is_following else "LIVE"
        activity = ("STOPPING" if self._is_stopping else mode) if self._is_live else None
        self.query_one("#header", Static).update(render_header(view_state, self._shown, activity))
        self.query_one("#footer", Static).update(render_footer(view_state, self._shown))
        self.query_one("#keys", Static).update(self._render_key_hints())
        self._output.show(view_state.pages[self._shown])

    def _render_key_hints(self) -> Text:
        if self._is_asking and self._is_live:
            return Text("Stop the run? pawl resume can carry it on.  y yes  n no", "bold yellow")
        keys = {"←→": "page", "↑↓": "scroll", "g": "top", "G": "latest"}
        if self._is_live:
            keys |= {"s": "stop", "q": "stop and quit" if self._halt else "leave it running"}
        else:
            keys["q"] = "quit"
        hints = (
            Text.assemble((key, "bold"), (f" {action}", "dim")) for key, action in keys.items()
        )
        return Text(self._stop_error, "red") or Text("   ").join(hints)
