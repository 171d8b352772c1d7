"""Command-line flags made from the training options' one declaration."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from partwise.training.options import DECLARED, Options

Command = Callable[..., None]


def with_options(*names: str, **defaults: Any) -> Callable[[Command], Command]:
    """Give a command that takes ``**options`` a flag for each option named, or for all.

    An option may be named by giving it another default.
    """
    chosen = [*names, *defaults] or list(DECLARED)

    def decorate(command: Command) -> Command:
        @wraps(command)
        def parsed(**values: Any) -> None:
            for name in chosen:
                if (parse := DECLARED[name][1].parse) and values[name] is not None:
                    values[name] = parse(values[name])
            command(**values)

        own = list(inspect.signature(command).parameters.values())[:-1]
        required = [one for one in own if one.default is one.empty]
        flags = [_flag(name, defaults.get(name, getattr(Options, name))) for name in chosen]
        parameters = [*required, *flags, *own[len(required) :]]
        parsed.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        parsed.__annotations__ = {one.name: one.annotation for one in parameters}
        return parsed

    return decorate


def _flag(name: str, default: Any) -> inspect.Parameter:
    kind, about = DECLARED[name]
    section = None
    if about.learner:
        section = f"For --learner {about.learner}"
    elif about.recipes and Options.recipe not in about.recipes:
        section = f"For --recipe {' or '.join(about.recipes)}"
    # A plain switch needs no --no- form.
    spelling = [f"--{name.replace('_', '-')}"] if kind is bool else []
    flag = Option(*spelling, metavar=about.metavar, help=about.help, rich_help_panel=section)
    annotation = Annotated[str | None if about.parse else kind, flag]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation
    )
