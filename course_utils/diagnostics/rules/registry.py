"""The decorators that register a function as a rule.

Each takes a catalog entry. `rank` orders the rules that share a priority, lowest first.
"""

from collections.abc import Callable
from typing import NamedTuple

from course_utils.diagnostics.catalog import Kind
from course_utils.diagnostics.metrics import RunMetrics
from course_utils.diagnostics.record import Failure, Record, Run, SourceLine


class Evidence(NamedTuple):
    line: SourceLine | None
    message: str
    fix: str


type Check[*Args] = Callable[[*Args], Evidence | None]
type Decorator[*Args] = Callable[[Check[*Args]], Rule]


class Rule(NamedTuple):
    kind: Kind
    rank: int
    check: Check[Record, list[RunMetrics]]

    @property
    def sort_key(self) -> tuple[int, int]:
        return self.kind.priority, self.rank


RULES: list[Rule] = []


def _register_rule(rule: Rule) -> Rule:
    """Reject a tie, which would let the order of definition decide a diagnosis."""
    for other in RULES:
        if other.sort_key == rule.sort_key:
            raise ValueError(
                f"priority={rule.kind.priority} with rank={rule.rank} is already used by a rule "
                f"for {other.kind.id!r}; choose another for {rule.kind.id!r}"
            )
    RULES.append(rule)
    return rule


def record_rule(kind: Kind, rank: int = 1) -> Decorator[Record]:
    """For a check of the whole record."""
    return lambda check: _register_rule(Rule(kind, rank, lambda record, _: check(record)))


def run_rule(kind: Kind, rank: int = 1) -> Decorator[Run, RunMetrics]:
    """For a check of one run. The first run that gives evidence is reported."""

    def register_check(check: Check[Run, RunMetrics]) -> Rule:
        def check_runs(record: Record, all_metrics: list[RunMetrics]) -> Evidence | None:
            results = (check(metrics.run, metrics) for metrics in all_metrics if metrics.run.passes)
            return next(filter(None, results), None)

        return _register_rule(Rule(kind, rank, check_runs))

    return register_check


def exception_rule(kind: Kind, rank: int = 1) -> Decorator[Failure, Record]:
    """For a check that runs only if the block raised."""
    return lambda check: record_rule(kind, rank)(
        lambda record: check(record.failure, record) if record.failure else None
    )
