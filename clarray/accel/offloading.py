"""Deciding whether a region goes to the device. A *look* rehearses it, and weighs the work that this counts."""

import ast
import importlib
import math
import sys
import threading
from collections import Counter
from contextlib import suppress
from time import perf_counter
from types import FrameType
from typing import Any, NamedTuple

from clarray._startup import import_alone
from clarray.accel import costs, definitions, glances, quiet, sites
from clarray.accel.regions.interpreter import ASSUMED_ITERATIONS, may_end_early
from clarray.accel.regions.runs import Run, Start, last_line, rest_of, strictly
from clarray.accel.regions.values import Unsuitable, reason_for
from clarray.accel.sites import Site, ledger, settings

_STARTUP_SECONDS = 1.2  # to import clarray and open a device, with room for one that is slower than was hoped
_FIRST_STARTUP_SECONDS = 4.0  # the same, when the device must also be tried and measured beside the script
# Without a GPU a wrong start costs about as much as a right one gains. So a gain then counts for only this share.
_TIMED_TRUST, _UNTIMED_TRUST = 0.5, 0.25
_LOADING_SECONDS = 0.01  # to plan a statement and load its kernels, the first time
_TRANSLATING_SECONDS = 0.3  # the same for a loop over elements
_COMPILING_SHARE = 0.25  # of NumPy's time, for which the script waits for the compiler
_LONGEST_SILENCE = 2.0  # NumPy's seconds for a region that prints only at its end. A loop's region prints as it goes
# All looks together may take this share of the script's time. A site's first ones may take so many seconds more.
_LOOKING_SECONDS, _LOOKING_SHARE = 0.04, 0.03
_ESTIMATES_MARGIN = 5  # NumPy seldom takes more than so many times its estimate
_FREE_LOOKS, _HIGH_STAKE = 3, 0.05  # at a site whose region takes so many seconds. Others get one, and then pauses
_PAUSE_FOR_EACH_LOOK, _SHORTEST_PAUSE, _LONGEST_PAUSE = 100, 0.25, 2.0
_FREE_STEPS, _STEPS_FOR_EACH_SECOND = 30, 3000  # iterations and calls that a rehearsal follows, by NumPy's time so far
_SMALL_ARRAYS = "its arrays are small"
_TOO_BRIEF = "at its start it looked too brief to pay for starting the device"


class _Device:
    rates = costs.Rates()  # those of an ideal device, until the real one's are known
    is_open = is_gpu = False
    startup_seconds: float | None = None  # found out once a region might pay for them
    turn = threading.Lock()


class _Choice(NamedTuple):
    """The first so many units of a region."""

    work: costs.Work
    lines: int


class _OutOfSteps(Exception):
    pass


class _TooLittle(Unsuitable):
    """The `later` statements of this region cannot pay either, and need no looks of their own while NumPy runs it."""

    def __init__(self, reason: str, later: list[Site], seconds: float) -> None:
        super().__init__(reason)
        self.later, self.seconds = later, seconds

    def rest_with(self, first: Site) -> None:
        until = max(first.next_look, perf_counter() + _ESTIMATES_MARGIN * self.seconds)
        for each in self.later:
            each.next_look, each.look_seconds = max(each.next_look, until), first.look_seconds
            each.on_host.reason = f"with line {first.node.lineno} {self}"


def offload(site: Site, frame: FrameType, operands: tuple[Any, ...]) -> dict[Any, Any] | None:
    """Run a region from here if that pays, and return what it leaves for the frame."""
    if not _Device.turn.acquire(blocking=False):
        return None
    began = perf_counter()
    try:
        variables = _variables(site, frame, operands)
        if not (_Device.is_open or settings.is_forced or site.looks or glances.may_take_long(site, frame, variables)):
            _pass_over(site, perf_counter() - began)
            return None
        start = _start(site, frame, variables)
        plan = _Plan(start)
        plan.require_gain()
    except Exception as error:
        _raise_if_users(error)
        _rest(site, reason_for(error), perf_counter() - began)
        if isinstance(error, _TooLittle):
            error.rest_with(site)
        return None
    else:
        return _attempt(plan, began)
    finally:
        _Device.turn.release()


def _raise_if_users(error: BaseException) -> None:
    """A look runs none of the user's code, so this came from a signal's handler."""
    entry = error.__traceback__
    while entry is not None:
        if definitions.is_users(entry.tb_frame.f_code):
            raise error
        entry = entry.tb_next


def _has_high_stake(site: Site) -> bool:
    return max(site.stake, site.on_host.seconds) > _HIGH_STAKE


def _has_free_look(site: Site) -> bool:
    return site.looks < (_FREE_LOOKS if _has_high_stake(site) else 1)


def _rest(site: Site, reason: str, seconds: float) -> None:
    if reason:
        site.on_host.reason, site.look_seconds = reason, seconds
    site.looks += 1
    ledger.looking_seconds += seconds
    if not _has_free_look(site):
        least = max(_PAUSE_FOR_EACH_LOOK * seconds, 0 if settings.is_forced else _SHORTEST_PAUSE)
        site.pause = min(max(2 * site.pause, least), _LONGEST_PAUSE)
        site.next_look = perf_counter() + site.pause


def _pass_over(site: Site, seconds: float) -> None:
    """For a while, or until it has been slow."""
    site.on_host.reason, site.look_seconds = _TOO_BRIEF, seconds
    ledger.looking_seconds += seconds
    if not isinstance(site, sites.Loop) or site.iterations >= glances.TIMED_ITERATIONS:
        site.next_look = perf_counter() + _SHORTEST_PAUSE


def _variables(site: Site, frame: FrameType, operands: tuple[Any, ...]) -> dict[str, Any]:
    variables = dict(frame.f_locals) if site.function else {}
    if site.function and sys.version_info < (3, 13):
        frame.f_locals.clear()  # this is a snapshot, which would keep the arrays alive
    if not site.function and frame.f_locals is not frame.f_globals:
        raise Unsuitable("it runs under exec")
    return variables | {str(index): each for index, each in enumerate(operands)}


def _start(site: Site, frame: FrameType, variables: dict[str, Any]) -> Start:
    is_new = _has_free_look(site)
    allowed = (_LOOKING_SECONDS if is_new else 0) + _LOOKING_SHARE * (perf_counter() - ledger.began)
    if ledger.looking_seconds > allowed and not (settings.is_forced or site.successes):
        is_affordable = _has_high_stake(site) or (site.gate.is_top_level and ledger.looking_seconds < 2 * allowed)
        if not (is_new and (is_affordable or glances.may_take_long(site, frame, variables))):
            raise Unsuitable("")
    rest = None
    if isinstance(site, sites.Loop) and isinstance(site.node, ast.For):
        owner, iterator = site.running  # read once, since another thread may enter the same loop
        if owner != id(frame):
            raise Unsuitable("its items come from an iterator")
        rest = rest_of(iterator)
    return Start(site, frame.f_globals, variables, rest, _are_others_running())


def _are_others_running() -> bool:
    """Libraries' helper threads, such as a notebook's, are daemons that run none of the user's code."""
    if threading.active_count() == 1:
        return False
    own = threading.current_thread()
    if any(each is not own and not each.daemon for each in threading.enumerate()):
        return True
    return any(ident != own.ident and sites.runs_users_code(top) for ident, top in sys._current_frames().items())


class _Plan:
    """What a rehearsal has found: the work of each unit, and how many units gain the most."""

    def __init__(self, start: Start) -> None:
        self.start, self._site = start, start.site
        self._is_loop = isinstance(start.site, sites.Loop)
        self.is_open_ended = self._is_loop and (not start.rest or may_end_early(start.site.node))
        self._choices: list[_Choice] = []
        self._sites: list[Site] = []
        self._own_work: list[Any] = []  # of each unit alone
        self._steps, self._is_complete = 0, True
        with strictly():
            self._run = Run(start, None, self._pace)
            try:
                self._rehearse(self._run)
            finally:
                self._run.close()
        counts = [self._iterations()] if self._is_loop else range(1, len(self._choices) + 1)
        self.count = counts[-1] if settings.is_forced else max(counts, key=self._gain)

    def _pace(self) -> bool:
        self._steps += 1
        if self._steps > _FREE_STEPS + _STEPS_FOR_EACH_SECOND * _Device.rates.on_host(self._array_work()):
            raise _OutOfSteps
        return False

    def _array_work(self) -> costs.Work:
        work = self._run.memory.work
        return {unit: work[unit] / self._run.memory.weight for unit in work if unit not in ("steps", "calls", "host")}

    def _rehearse(self, run: Run) -> None:
        site: Any = self._site
        try:
            for _ in run.units():
                if not run.arrays.operations and not (self._is_loop and len(run.done) == 1):
                    raise self._nothing_large()
                self._note(run, run.done[-1])
                if self._is_loop and len(run.done) == 2:
                    return
            self._is_complete = not self._is_loop
        except Exception as error:
            _raise_if_users(error)
            # Values were made up or iterations left out, so this need not happen in earnest.
            is_doubtful = type(error) is _OutOfSteps or (run.arrays.guesses and type(error) is not Unsuitable)
            if is_doubtful and run.arrays.operations:
                self._note(run, site if self._is_loop or not run.done else run.done[-1].following)
            elif not self._choices or not run.arrays.operations:
                raise self._nothing_large() if type(error) is _OutOfSteps else error from None
            else:
                self._is_complete = False
        if not run.arrays.operations:
            raise self._nothing_large()

    def _nothing_large(self) -> Unsuitable:
        why = self._run.interpreter.why_not_compiled
        return Unsuitable(f"its operations are small, and {why}" if why else _SMALL_ARRAYS)

    def _note(self, run: Run, site: Any) -> None:
        work: Any = Counter(run.memory.work)
        prints = run.journal.texts or run.interpreter.has_printing_loop
        is_long = run.interpreter.has_while or _Device.rates.on_host(work) > _LONGEST_SILENCE
        if prints and is_long and not self._is_loop:
            raise Unsuitable("as one region it would hold back what it prints")
        self._own_work.append(work - sum(self._own_work, Counter()))
        self._sites.append(site)
        work["down"] += run.memory.bytes_to_bring_back()
        work["waits"] += 4
        self._choices.append(_Choice(work, len(run.interpreter.busy_statements)))

    def _iterations(self) -> int:
        site: Any = self._site
        if not self._is_complete:
            return len(self._choices)
        if site.has_reached_gap:  # and yet this iteration is suitable
            site.gap = 0
        left = 1 + self.start.rest.length if self.start.rest else math.inf
        if self.is_open_ended:  # it will probably go on for as long as it has
            left = min(left, max(ASSUMED_ITERATIONS, site.iterations))
        return int(min(left, site.gap or left))

    def work(self, count: int) -> costs.Work:
        if count <= len(self._choices):
            return self._choices[count - 1].work
        last, more = self._choices[-1].work, count - len(self._choices)
        return {unit: amount + more * self._own_work[-1].get(unit, 0) for unit, amount in last.items()}

    def seconds(self, rates: costs.Rates, count: int) -> tuple[float, float]:
        """In NumPy and on the device, as the clock has corrected them."""
        work, site = self.work(count), self._site
        if self._is_loop:
            on_host = rates.on_host(work) * site.host_scale
        else:
            pairs = zip(self._sites[:count], self._own_work, strict=False)
            on_host = sum(rates.on_host(own) * each.host_scale for each, own in pairs)
        return on_host, rates.on_device(work) * site.device_scale

    def _gain(self, count: int) -> float:
        on_host, on_device = self.seconds(_Device.rates, count)
        return on_host - on_device

    def pays(self, rates: costs.Rates, count: int) -> bool:
        return settings.is_forced or costs.pays(*self.seconds(rates, count))

    def expect_numpy(self) -> None:
        """Let the clock correct the estimates, if NumPy runs these statements now."""
        for site, own in zip(self._sites, self._own_work, strict=True):
            site.estimate, site.calls_compiled_code = _Device.rates.on_host(own), "compiled" in own

    def require_gain(self) -> None:
        site = self._site
        if settings.is_forced:
            return
        self.expect_numpy()
        on_host, on_device = self.seconds(_Device.rates, self.count)
        site.forgone_share, site.stake = 0.0, on_host
        if not costs.pays(on_host, on_device):
            raise Unsuitable(f"the device would be no faster: about {on_device:.2g} s, against {on_host:.2g} s")
        budget = on_host - on_device + ledger.balance
        setup = 0 if site.successes else _LOADING_SECONDS * self._choices[-1].lines
        has_loops = "interpreted" in self.work(self.count)  # over elements, whose estimate is a lower bound
        if setup and has_loops:
            setup += _TRANSLATING_SECONDS
        if not _Device.is_open:
            if _Device.startup_seconds is None and budget > _STARTUP_SECONDS:
                _recall_last_run()
                self.require_gain()
                return
            setup += _Device.startup_seconds or _STARTUP_SECONDS
            if not _Device.is_gpu:
                trust = _TIMED_TRUST if site.timings > 1 or has_loops else _UNTIMED_TRUST
                budget = trust * (on_host - on_device) + ledger.balance
        if setup and budget < setup:
            for each in self._sites[: self.count]:
                each.forgone_share = 1 - on_device / on_host
            reason = f"it would save about {on_host - on_device:.2g} s, too little to pay for starting"
            is_hopeless = on_host + ledger.balance < setup and not self._is_loop
            raise _TooLittle(reason, self._sites[1 : self.count] if is_hopeless else [], on_host)
        if site.successes > 1 and not site.timings and on_device > on_host / 4 and not site.was_left_to_be_timed:
            site.was_left_to_be_timed = True
            raise Unsuitable("the gain is small, so it was timed in NumPy too")


def _recall_last_run() -> None:
    _Device.startup_seconds = _STARTUP_SECONDS
    with quiet.warnings_as("ignore"):
        last_run = import_alone("clarray.accel.last_run")
    _Device.rates, _Device.is_gpu = last_run.rates(), last_run.had_a_gpu()
    if not last_run.has_used_a_device():
        _Device.startup_seconds = _FIRST_STARTUP_SECONDS


def _attempts() -> Any:
    """This imports all of clarray."""
    with quiet.warnings_as("ignore"):
        importlib.import_module("clarray")
        return importlib.import_module("clarray.accel.attempts")


def _patience(site: Site, on_host: float) -> float:
    """For how long the script may wait for the compiler. An estimate that no clock has checked is often too high."""
    share = _COMPILING_SHARE if site.timings else _COMPILING_SHARE / 3
    return math.inf if settings.is_forced else share * on_host + ledger.balance


def _attempt(plan: _Plan, began: float) -> dict[Any, Any] | None:
    site = plan.start.site
    on_host = plan.seconds(_Device.rates, plan.count)[0]
    is_open_ended = plan.is_open_ended and plan.count >= ASSUMED_ITERATIONS
    count = getattr(site, "gap", 0) or sys.maxsize if is_open_ended else plan.count
    try:
        attempts = _attempts()
        if attempts.is_busy():
            site.gate.quick_steps, site.pause = 0, 0.0
            _rest(site, attempts.COMPILING, perf_counter() - began)
            return None
        if not _Device.is_open:
            ledger.balance = max(ledger.balance - _STARTUP_SECONDS, 0)
        attempt = attempts.Attempt(plan.start, count, plan.work(plan.count), plan.pays)
        # A loop can go to the device at any later iteration, so only this one is at stake.
        has_ended = attempt.wait(_patience(site, on_host / plan.count if isinstance(site, sites.Loop) else on_host))
    except Exception as error:
        _raise_if_users(error)
        site.on_host.reason, settings.is_on = f"clarray could not start: {error}", False
        return None
    _Device.rates, _Device.is_open = attempt.rates or _Device.rates, True
    run, attempt.outcome = attempt.outcome, None
    if has_ended and run:
        try:
            _note_success(plan, attempt, run, began)
            return run.commit()  # type: ignore[no-any-return]
        finally:
            run.close()
    now = ledger.last_setup = perf_counter()
    # A failure is repaid in full, or the statements inside this one would each fail in turn. Compiling was not in vain.
    ledger.balance = max(ledger.balance - (now - began), -math.inf if has_ended else min(ledger.balance, -on_host))
    site.on_host.reason = attempt.failure if has_ended else attempts.COMPILING
    plan.expect_numpy()
    if has_ended and not attempt.rates:  # there is no device, or it cannot be opened
        settings.is_on = False
        if settings.device is not None:
            print(
                f"clarray.accel leaves the script to NumPy: --device {settings.device}: {attempt.failure}",
                file=sys.stderr,
            )
    elif has_ended and not attempt.is_too_slow:
        site.failures += 1
        site.next_look = site.barred_until = now + (now - began) * (0 if settings.is_forced else 10 * 2**site.failures)
    return None


def _note_success(plan: _Plan, attempt: Any, run: Run, began: float) -> None:
    site, rates, count, work = plan.start.site, _Device.rates, len(run.done), run.memory.work
    planned = plan.work(count)
    with suppress(ZeroDivisionError):
        for each in set(run.done):
            if not each.timings:  # the real run has counted better than the rehearsal
                each.host_scale = rates.on_host(work) / rates.on_host(planned)
        scale = attempt.seconds / rates.on_device(planned)
        if site.successes:  # the first run also makes plans and loads kernels
            site.device_scale = math.sqrt(scale * site.device_scale) if site.successes > 1 else scale
    now = perf_counter()
    ledger.balance += plan.seconds(rates, count)[0] - (now - began)
    if not site.successes:
        ledger.last_setup, ledger.balance = now, max(ledger.balance, 0)
    for each in run.done:
        each.estimate = each.forgone_share = 0.0
    site.successes, site.looks, site.pause, site.gate.quick_steps = site.successes + 1, 0, 0.0, 0
    if isinstance(site, sites.Loop):
        site.gap = attempt.gap or site.gap
        site.has_reached_gap, site.iterations = count == site.gap, site.iterations + count
    tally = site.on_device
    tally.runs, tally.seconds, tally.last_line = tally.runs + 1, tally.seconds + now - began, last_line(run.done[-1])
    tally.bytes_up, tally.bytes_down = tally.bytes_up + int(work["up"]), tally.bytes_down + int(work["down"])
    called = ", ".join(run.interpreter.called)
    tally.expected += plan.seconds(rates, count)[0]
    tally.reason = f"NumPy would take about {tally.expected:.2g} s" + (called and f"; with {called}")
