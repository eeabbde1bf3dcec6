"""The screen and its keys."""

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
from pawl.journal.writer import Observer
from pawl.views.live.fold import Board
from pawl.views.live.output import Output
from pawl.views.live.status import footing, heading
from pawl.views.text import one_line

_SECONDS_BETWEEN_FRAMES = 0.1


class Source(Protocol):
    def feed(self, view: Observer) -> bool:
        """Pass on what is new. False once the run is over."""


class LiveView(App[Exception]):
    CSS = """
    Static { padding: 0 1; }
    #heading { border-bottom: solid ansi_bright_black; }
    #footing { border-top: solid ansi_bright_black; }
    #keys { height: 1; }
    Output { height: 1fr; padding-left: 1; overflow: hidden scroll; scrollbar-size-vertical: 1; }
    """
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "turn(-1)", priority=True),
        Binding("right,l", "turn(1)", priority=True),
        Binding("up,k", "scroll(-1)", priority=True),
        Binding("down,j", "scroll(1)", priority=True),
        Binding("home,g", "top", priority=True),
        Binding("end,G", "follow", priority=True),
        Binding("s", "ask_to_stop"),
        Binding("y", "answer(True)"),
        Binding("n,escape", "answer(False)"),
        Binding("q,ctrl+c", "quit", priority=True),
    ]

    def __init__(self, source: Source, stop: Callable[[], object], halt: Halt | None = None):
        """`stop` may block. `halt` is that of a run in this process, which ends with the view."""
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self._source, self._stop, self._halt = source, stop, halt
        self._questions: list[Callable[[], None]] = []
        self._board, self._output = Board(), Output()
        self._shown = 0
        self._is_following = self._is_live = True
        self._is_asking = self._is_stopping = False
        self._trouble = ""

    def show(self) -> None:
        """Without the mouse, which stays free to select text."""
        if error := self.run(mouse=False):
            raise error

    def step_aside(self, ask: Callable[[], str]) -> str:
        """From another thread: give the terminal to `ask` until it returns."""

        def suspended() -> None:
            with self.suspend():  # It does not take the screen back after an exception.
                try:
                    answer.set_result(ask())
                except Fault as fault:
                    answer.set_exception(fault)

        answer: Future[str] = Future()
        self._questions.append(suspended)
        while not wait([answer], _SECONDS_BETWEEN_FRAMES).done:
            if self._halt:
                self._halt.check()
        return answer.result()

    def compose(self) -> ComposeResult:
        yield from (Static(id="heading"), self._output, Static(id="footing"), Static(id="keys"))

    def on_mount(self) -> None:
        self.set_interval(_SECONDS_BETWEEN_FRAMES, self._draw)

    def action_turn(self, pages: int) -> None:
        self._shown = max(0, min(self._shown + pages, len(self._board.pages) - 1))
        self._is_following = self._shown == self._board.current(self._shown)
        self._draw()

    def action_scroll(self, rows: int) -> None:
        self._output.scroll_relative(y=rows, animate=False, immediate=True)

    def action_top(self) -> None:
        self._output.scroll_home(animate=False, immediate=True)

    def action_follow(self) -> None:
        self._is_following = True
        self._output.scroll_end(animate=False, immediate=True)

    def action_ask_to_stop(self) -> None:
        self._is_asking = self._is_live

    def action_answer(self, yes: bool) -> None:
        if yes and self._is_asking:
            self._is_stopping = True
            threading.Thread(target=self._try_to_stop, daemon=True).start()
        self._is_asking = False

    def _try_to_stop(self) -> None:
        try:
            self._stop()
        except (Fault, OSError) as error:
            self._trouble = one_line(Fault.of(error).evidence)

    def _draw(self) -> None:
        try:
            self._is_live = self._source.feed(self._board)
            if self._board.state.started_at:
                self._draw_board(self._board)
            if self._questions:
                self._questions.pop()()
            if not self._is_live and self._halt and self._halt.fault:
                self.exit()
        except Exception as error:  # noqa: BLE001 - raised by `show`, once the terminal is restored
            self.exit(error)

    def _draw_board(self, board: Board) -> None:
        self._is_stopping &= self._is_live
        is_reading = self._output.is_scrolled_up
        if self._is_following and not is_reading:
            self._shown = board.current(self._shown)
        watching = "REVIEW" if is_reading or not self._is_following else "LIVE"
        activity = ("STOPPING" if self._is_stopping else watching) if self._is_live else None
        self.query_one("#heading", Static).update(heading(board, self._shown, activity))
        self.query_one("#footing", Static).update(footing(board, self._shown))
        self.query_one("#keys", Static).update(self._keys())
        self._output.show(board.pages[self._shown])

    def _keys(self) -> Text:
        if self._is_asking and self._is_live:
            return Text("Stop the run? pawl resume can carry it on.  y yes  n no", "bold yellow")
        keys = {"←→": "page", "↑↓": "scroll", "g": "top", "G": "latest"}
        if self._is_live:
            keys |= {"s": "stop", "q": "stop and quit" if self._halt else "leave it running"}
        else:
            keys["q"] = "quit"
        hints = (Text.assemble((key, "bold"), (f" {does}", "dim")) for key, does in keys.items())
        return Text(self._trouble, "red") or Text("   ").join(hints)
