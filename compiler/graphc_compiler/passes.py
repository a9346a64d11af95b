"""A pass is a named step of the compiler.

It takes a program in one form, and returns it in the same form or the next.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

verify_each_pass = False
"""Tests and the fuzzer set this, so that a fault is blamed on its pass. The finished plan is verified regardless."""


class VerificationError(Exception):
    """A program that breaks a rule of its form, and so could give a wrong result."""


class Form(NamedTuple):
    """A representation of programs, such as the tensor IR."""

    verify: Callable[[Any], None]
    format: Callable[[Any], str]


class Pass(NamedTuple):
    name: str
    run: Callable[[Any], Any]
    form: Form
    """The form of its result."""


class PassResult(NamedTuple):
    """The program as a pass left it. No later pass changes it."""

    after: str
    form: Form
    program: Any


def run_passes(passes: Iterable[Pass], program: Any) -> list[PassResult]:
    pass_results = []
    for name, run, form in passes:
        program = run(program)
        if verify_each_pass:
            try:
                form.verify(program)
            except VerificationError as error:
                raise VerificationError(f"after `{name}`, {error}") from error
        pass_results.append(PassResult(name, form, program))
    return pass_results
