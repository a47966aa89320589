"""Renders the comparison: as a live screen on a terminal, and as log lines otherwise."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from stream_bandit.engine import ChangeEvent
from stream_bandit_connectors.change_text import format_change
from stream_bandit_connectors.demo.comparison import (
    PAYMENTS_PER_SECOND,
    POLICIES,
    Comparison,
    PolicyRun,
)
from stream_bandit_connectors.demo.gateways import GATEWAYS, get_phase

_COLOURS = dict(zip(GATEWAYS, ("blue", "yellow", "green"), strict=True))
_BAR_WIDTH = 12
_MAX_CHANGE_LINES = 6
_PAYMENTS_PER_REPORT = 5 * PAYMENTS_PER_SECOND


class _StatsCells(NamedTuple):
    change_count: str
    regret: str
    estimated_regret: str


class Display:
    def __init__(self, console: Console, comparison: Comparison, url: str) -> None:
        self._console = console
        self._comparison = comparison
        self._url = url
        self._live = Live(console=console, auto_refresh=False) if console.is_interactive else None
        self._change_lines: deque[str] = deque(maxlen=_MAX_CHANGE_LINES)
        self._payment_count = 0
        self._phase_description = ""
        self._next_report_count = _PAYMENTS_PER_REPORT

    def render_progress(self, payment_count: int, changes: Sequence[ChangeEvent]) -> None:
        self._payment_count = payment_count
        if self._live:
            self._redraw_screen(self._live, changes)
        else:
            self._print_log_lines(changes)

    def close(self) -> None:
        if self._live:
            self._live.stop()
        elif self._payment_count:
            self._console.print(self._build_policy_table())

    def _redraw_screen(self, live: Live, changes: Sequence[ChangeEvent]) -> None:
        for change in changes:
            text = f"{change.bandit}: {format_change(change)}"
            self._change_lines.append(_format_line(change.step, text))
        live.update(self._build_screen())
        live.start()
        live.refresh()

    def _print_log_lines(self, changes: Sequence[ChangeEvent]) -> None:
        lines = []
        description = get_phase(self._payment_count).description
        if description != self._phase_description:
            self._phase_description = description
            # The phase's line must not have a later time than the changes that follow it.
            earliest_step = min([self._payment_count, *(change.step for change in changes)])
            lines.append(_format_line(earliest_step, f"simulation: {description}"))
        for change in changes:
            text = f"{change.bandit} detected a change: {format_change(change)}"
            lines.append(_format_line(change.step, text))
        if self._payment_count >= self._next_report_count:
            self._next_report_count = self._payment_count + _PAYMENTS_PER_REPORT
            lines += map(self._format_report, self._comparison.runs)
        for line in lines:
            self._console.out(line, highlight=False)

    def _format_report(self, run: PolicyRun) -> str:
        shares = ", ".join(f"{gateway} {share:.0%}" for gateway, share in run.shares.items())
        text = f"{run.name} chooses {shares}; regret {self._format_stats(run).regret}"
        return _format_line(run.payments.count, text)

    def _build_screen(self) -> RenderableType:
        phase = get_phase(self._payment_count)
        rates = (
            Text(f"{gateway} {rate:.0%}", _COLOURS[gateway])
            for gateway, rate in phase.success_rates.items()
        )
        return Group(
            Text.assemble((f"Payment {self._payment_count:,}", "bold"), f": {phase.description}"),
            Text.assemble("Hidden success rates: ", Text("  ").join(rates)),
            self._build_policy_table(),
            *(Text(line, no_wrap=True, overflow="ellipsis") for line in self._change_lines),
            Text(f"\nCharts at {self._url} and metrics at /metrics. Ctrl-C stops.", "dim"),
        )

    def _build_policy_table(self) -> Table:
        caption = "Regret: payments lost by not always using the best gateway."
        table = Table("Policy", box=box.SIMPLE_HEAD, caption=caption, caption_justify="left")
        table.add_column("Latest choices", no_wrap=True)
        for heading in ("Changes", "Regret", "Estimate"):
            table.add_column(heading, justify="right")
        started_runs = {run.name: run for run in self._comparison.runs if run.payments.count}
        for name in POLICIES:
            if run := started_runs.get(name):
                table.add_row(name, self._format_shares(run), *self._format_stats(run))
            else:
                table.add_row(name, Text("compiling", "dim"))
        return table

    def _format_shares(self, run: PolicyRun) -> Text:
        """The most chosen gateway and its share. On a terminal, a stacked bar precedes them."""
        shares = run.shares
        bar = Text()
        if self._live:
            cumulative_share = 0.0
            for gateway, share in shares.items():
                cumulative_share += share
                width = round(cumulative_share * _BAR_WIDTH) - len(bar)
                bar.append("█" * width, _COLOURS[gateway])
        top_gateway = max(shares, key=shares.__getitem__)
        return bar + f"{' ' if bar else ''}{top_gateway:8} {shares[top_gateway]:4.0%}"

    def _format_stats(self, run: PolicyRun) -> _StatsCells:
        stats = self._comparison.engine.get_bandit_stats(run.name)
        return _StatsCells(
            change_count=str(sum(stats.change_counts.values())),
            regret=f"{stats.pseudo_regret or 0.0:,.0f}",
            estimated_regret=f"{stats.estimated_regret:,.0f}",
        )


def _format_line(payment_count: int, text: str) -> str:
    """Prefix `text` with the simulated time after `payment_count` payments."""
    return f"{payment_count / PAYMENTS_PER_SECOND:6.1f} s  {text}"
