"""Stop an infinite loop in user code. It needs no thread or signal, so it works on any platform.

`sys.monitoring` reports each backward jump, which is one iteration of a Python loop. A single call
into C code that never returns is not interrupted.
"""

import linecache
import math
import re
import sys
import threading
import time
import traceback
import tracemalloc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType

from course_utils._internal.tracebacks import is_user_file

TIMEOUT_SECONDS = 2.0  # of CPU time, so that a busy machine does not shorten it
MAX_SLOWDOWN = 20  # in addition, an answer may take this many times as long as the solution's loops
RANGE_TIMEOUT_FACTOR = 15  # a loop over a `range` is finite, and may be a long training run
IDLE_TIME_WEIGHT = 0.2  # of wall-clock time, so that a loop that only sleeps times out too
MAX_IDLE_SECONDS = 0.2  # for each iteration, so that a suspended process does not time out
TRACING_DELAY_SECONDS = 0.05  # tracemalloc slows allocation, and an ordinary check ends sooner
MAX_MEMORY_BYTES = 200_000_000


class LoopInterrupt(BaseException):
    """Like KeyboardInterrupt, it passes through `except Exception`."""


class Watchdog:
    """Measures the time and memory that loops use. There is no limit until `enable_limits`."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._timeout = math.inf
        self._elapsed_seconds = 0.0
        self.interrupt_message = ""
        self._cleanup = cleanup
        self._thread_id = threading.get_ident()
        self._timeout_count = 0
        self._memory_baseline: int | None = None
        self._last_reading = _read_clocks()
        self._last_jump_times: dict[tuple[CodeType, int, int], float] = {}

    def enable_limits(self) -> None:
        """Restart the clock, with a timeout that allows for the loops that have run so far."""
        self._timeout = TIMEOUT_SECONDS + MAX_SLOWDOWN * self._elapsed_seconds
        self._elapsed_seconds, self._last_reading = 0.0, _read_clocks()
        self._last_jump_times.clear()

    def handle_jump(self, code: CodeType, source: int, destination: int) -> object:
        if destination > source or not is_user_file(code.co_filename):
            return sys.monitoring.DISABLE
        if threading.get_ident() == self._thread_id:
            self._advance_clock()
            self._last_jump_times[code, source, destination] = self._elapsed_seconds
            self.interrupt_message = self.interrupt_message or self._check_limits()
            if self.interrupt_message:  # at every later jump too, in case of a bare `except:`
                raise LoopInterrupt(self.interrupt_message)
        return None

    def _advance_clock(self) -> None:
        last_cpu_time, last_wall_time, last_module_count = self._last_reading
        self._last_reading = _read_clocks()
        cpu_time, wall_time, module_count = self._last_reading
        if module_count == last_module_count:  # an import, such as torch's, is not counted
            idle_seconds = min((wall_time - last_wall_time) * IDLE_TIME_WEIGHT, MAX_IDLE_SECONDS)
            self._elapsed_seconds += max(cpu_time - last_cpu_time, idle_seconds)

    def _check_limits(self) -> str:
        """The message for the learner if a limit is exceeded, and otherwise an empty string."""
        if self._elapsed_seconds < TRACING_DELAY_SECONDS or self._timeout == math.inf:
            return ""
        if self._measure_memory_growth() > MAX_MEMORY_BYTES:
            return _format_message("kept using more memory", *self._find_running_loop())
        if self._elapsed_seconds < self._timeout * (self._timeout_count + 1):
            return ""
        self._timeout_count += 1
        line_number, line = self._find_running_loop()
        if re.match(r"for .+ in range\(", line) and self._timeout_count < RANGE_TIMEOUT_FACTOR:
            return ""
        return _format_message("was still running after several seconds", line_number, line)

    def _measure_memory_growth(self) -> int:
        if self._memory_baseline is None:
            if not tracemalloc.is_tracing():
                tracemalloc.start()
                self._cleanup.callback(tracemalloc.stop)
            self._memory_baseline = tracemalloc.get_traced_memory()[0]
        return tracemalloc.get_traced_memory()[0] - self._memory_baseline

    def _find_running_loop(self) -> tuple[int, str]:
        """The header of the outermost loop that iterated in the second half of the elapsed time."""
        stack = [frame.f_code for frame, _ in traceback.walk_stack(sys._getframe())]
        _, line_number, filename = min(
            (-stack.index(code), line_number, code.co_filename)
            for (code, *offsets), jump_time in self._last_jump_times.items()
            if code in stack and jump_time >= self._elapsed_seconds / 2
            for start, end, line_number in code.co_lines()
            if line_number and any(start <= offset < end for offset in offsets)
        )
        return line_number, linecache.getline(filename, line_number).strip()


def _read_clocks() -> tuple[float, float, int]:
    return time.process_time(), time.monotonic(), len(sys.modules)


def _format_message(symptom: str, line_number: int, line: str) -> str:
    location = f"line {line_number}: `{line}`" if line else f"line {line_number}."
    return (
        f"Your code {symptom}, so the check stopped it in the loop at {location}\n"
        "Does that loop ever end? Check that each iteration changes what its condition tests."
    )


@contextmanager
def monitor_loops() -> Iterator[Watchdog]:
    """Raise LoopInterrupt from the block if a loop in user code exceeds the watchdog's limits."""
    monitoring = sys.monitoring
    # Ids 3 and 4 are the ones that Python reserves for no kind of tool.
    tool_id = next(index for index in (3, 4, 5, 2, 1, 0) if monitoring.get_tool(index) is None)
    with ExitStack() as cleanup:
        watchdog = Watchdog(cleanup)
        monitoring.use_tool_id(tool_id, __name__)
        cleanup.callback(monitoring.free_tool_id, tool_id)
        cleanup.callback(monitoring.register_callback, tool_id, monitoring.events.JUMP, None)
        cleanup.callback(monitoring.set_events, tool_id, monitoring.events.NO_EVENTS)
        monitoring.register_callback(tool_id, monitoring.events.JUMP, watchdog.handle_jump)
        monitoring.set_events(tool_id, monitoring.events.JUMP)
        yield watchdog
    if watchdog.interrupt_message:  # the user's code caught the interrupt and returned
        raise LoopInterrupt(watchdog.interrupt_message)
