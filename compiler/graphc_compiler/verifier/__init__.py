"""Proves of a plan what its machine code takes on trust, for any number of rows and of threads.

It reads only the finished loops and addresses, as the code generator does, and none of the reasons for them.
"""

from graphc_compiler.passes.pipeline import Plan
from graphc_compiler.verifier.accesses import PlanError, accesses_of
from graphc_compiler.verifier.bounds import check_bounds
from graphc_compiler.verifier.lifetimes import check_lifetimes, check_written_before_read
from graphc_compiler.verifier.loops import check_loops
from graphc_compiler.verifier.races import check_races

__all__ = ["PlanError", "verify"]


def verify(plan: Plan) -> None:
    """Raises PlanError at the first fault."""
    accesses = accesses_of(plan)
    for check in (check_bounds, check_loops, check_lifetimes, check_races, check_written_before_read):
        check(plan, accesses)
