"""Passes keywords on as the program's options, which have the defaults, the limits and the help."""

import datetime
import functools
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from . import _native
from ._dates import day_of

Progress = bool | Callable[[str, float], object]
P = ParamSpec("P")
R = TypeVar("R")

_OPTION = re.compile(r"'?(?<![\w-])--([a-z][a-z-]*)(?: <[^>]*>)?'?")
_MOST_WORKERS = 1024


class Keyword(NamedTuple):
    name: str
    form: str | None
    repeats: bool
    default: str | None
    choices: list[str]
    help: str

    def options(self, value: Any) -> Iterator[str]:
        option = "--" + self.name.replace("_", "-")
        if self.form is None:
            if not isinstance(value, bool | np.bool_):
                raise TypeError(f"`{self.name}` must be True or False, not {value!r}")
            yield from [option] if value else []
            return
        value = [*value] if is_sequence(value) else value
        is_list = self.repeats and is_sequence(value)
        if is_list and self.form == "D,DAYS" and len(value) == 2:
            is_list = not isinstance(value[1], int | float | np.number)
        yield from (f"{option}={self._text(it)}" for it in (value if is_list else [value]))

    def _text(self, value: Any) -> str:
        if self.form == "ROWSxCOLS" and not isinstance(value, str):
            return "x".join(map(self._word, value if is_sequence(value) else [value, value]))
        return ",".join(map(self._word, value if is_sequence(value) else [value]))

    def _word(self, value: Any) -> str:
        value = np.asarray(value)[()] if hasattr(value, "__array__") else value
        if isinstance(value, datetime.date | np.datetime64):
            return str(np.datetime64(day_of(self.name, value), "D"))
        if isinstance(value, float | np.floating):
            return repr(float(value)).removesuffix(".0")
        return str(value)

    def description(self) -> str:
        default = [f"default {self.default}"] if self.default else []
        kind = " | ".join(self.choices) or self.form if self.form else "bool"
        heading = ", ".join([f"{kind}", *["or a list"] * self.repeats, *default])
        text = textwrap.indent(textwrap.fill(in_keywords(self.help) + ".", 90), "    ")
        return f"{_keyword(self.name)} : {heading}\n{text}"


def _keyword(name: str) -> str:
    return "from_" if name == "from" else name


# The vertical velocity needs a geometry, which only the program reads.
KEYWORDS = {
    function: {_keyword(it["name"]): Keyword(**it) for it in all if it["name"] != "vertical"}
    for function, all in _native.keywords()
}


class Call(NamedTuple):
    options: list[str]
    workers: int | None
    progress: Callable[[str, float], object] | None

    def cell(self) -> list[int]:
        """Returns the rows and columns of the input in one pixel of the result."""
        given = [
            it.split("=")[1] for it in self.options if it.startswith(("--looks=", "--stride="))
        ]
        edges = [int(edge) for edge in (given or ["1"])[0].lower().split("x")]
        return [edges[0], edges[-1]]


def is_sequence(value: object) -> bool:
    return np.iterable(value) and not isinstance(value, str | bytes)


def in_keywords(text: str) -> str:
    """Turns the options that `text` names into keywords."""
    return _OPTION.sub(lambda found: f"`{_keyword(found[1].replace('-', '_'))}`", text)


def _show(stage: str, share: float) -> None:
    print(f"\r{stage} {share:4.0%}", end="\n" if share == 1 else "", file=sys.stderr, flush=True)


def call_of(function: str, keywords: dict[str, Any], workers: Any, progress: Progress) -> Call:
    options: list[str] = []
    for name, value in keywords.items():
        keyword = KEYWORDS[function].get(_keyword(name))
        if keyword is None:
            raise TypeError(f"{function}() got an unexpected keyword argument '{name}'")
        options += [] if value is None else keyword.options(value)
    if workers is not None:
        if not isinstance(workers, int | np.integer):
            raise TypeError(f"`workers` must be a whole number, not {workers!r}")
        if not 1 <= workers <= _MOST_WORKERS:
            raise ValueError(f"`workers` must be from 1 to {_MOST_WORKERS}, not {workers}")
    if callable(progress):
        return Call(options, workers, progress)
    if not isinstance(progress, bool | np.bool_):
        raise TypeError(f"`progress` must be True, False or a function, not {progress!r}")
    return Call(options, workers, _show if progress else None)


def with_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """Adds the options to the help and the signature of `function`, and rewords their errors."""

    @functools.wraps(function)
    def reworded(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            return function(*arguments, **keywords)
        except ValueError as error:
            if not str(error).startswith("error: "):
                raise
            cause = str(error).removeprefix("error: ").split("\n\n")[0]
            raise ValueError(in_keywords(" ".join(cause.split()))) from None

    known, signature = KEYWORDS[function.__name__], inspect.signature(function)
    described = "\n".join(it.description() for it in known.values())
    section = f"Other Parameters\n----------------\n{described}\n\nReturns\n"
    reworded.__doc__ = (inspect.getdoc(function) or "").replace("Returns\n", section, 1)
    *own, rest = signature.parameters.values()
    more = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for name in known
        if name not in signature.parameters
    ]
    reworded.__dict__["__signature__"] = signature.replace(parameters=[*own, *more, rest])
    return reworded
