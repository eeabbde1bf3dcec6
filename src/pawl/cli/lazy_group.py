"""A group of commands that imports only the one that is run, and none for its help."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import click

Sections = Mapping[str, Mapping[str, tuple[str, str]]]
"""Section -> command -> (`module:name` within the package of commands, what it does)."""


class LazyGroup(click.Group):
    def __init__(
        self,
        *,
        package: str,
        sections: Sections,
        hidden_homes: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._package = package
        self._sections = sections
        self._homes = {name: at for each in sections.values() for name, (at, _) in each.items()}
        self._hidden_homes = hidden_homes or {}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._homes)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if not (home := self._homes.get(cmd_name) or self._hidden_homes.get(cmd_name)):
            return super().get_command(ctx, cmd_name)
        module, _, name = home.partition(":")
        command: click.Command = getattr(import_module(f"{self._package}.{module}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in self._sections.items():
            with formatter.section(title):
                formatter.write_dl([(name, about) for name, (_, about) in section.items()])
