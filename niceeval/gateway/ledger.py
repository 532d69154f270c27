"""Bills an attempt the larger of what its adapter reported and what its gateway counted, and never both."""

from collections.abc import Sequence
from dataclasses import dataclass

from niceeval.gateway.meter import Meter
from niceeval.model import ModelUsage, Pricer, Spend
from niceeval.model.usage import add_costs

_KINDS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")


@dataclass
class Ledger:
    """One attempt's running totals. Either side may be ahead for a while, as when an adapter reports late."""

    price: Pricer
    reported: tuple[int, ...] = (0, 0, 0, 0)
    counted: tuple[int, ...] = (0, 0, 0, 0)
    """Both hold a total for each of `_KINDS`."""
    unseen: int = 0
    """The reported tokens that no later traffic can account for."""
    requests: int = 0
    uncounted: int = 0
    """The requests whose usage the gateway knows only in part, or not at all."""
    trust_traffic: bool = False
    """Use the gateway's figures on a tie, as those by which a limit was found to be passed."""

    def settle(self, reports: Sequence[ModelUsage], meters: Sequence[Meter]) -> list[ModelUsage]:
        """Takes what each side has added since the last call, and returns what is to be billed for it."""
        counts = [meter.usage for meter in meters]
        short = [meter for meter, usage in zip(meters, counts, strict=True) if not usage.complete]
        billed = max(sum(self.reported), sum(self.counted) + self.unseen)
        self.reported, self.counted = _by_kind(reports, self.reported), _by_kind(counts, self.counted)
        self.requests += len(counts)
        self.uncounted += len(short)
        reported, counted = sum(self.reported), sum(self.counted) + self.unseen
        due = max(reported, counted) - billed
        if reported > counted or (reported == counted and self._reports_will_do(reports, counts, due)):
            # What never passed the gateway in full, the adapter cannot have seen either.
            unknown = [ModelUsage(model=meter.usage.model) for meter in short if not meter.unreadable]
            return _trimmed(reports, due) + unknown
        entries = _trimmed(counts, due)
        return self._with_stated_cost(entries, reports) if due == _tokens(counts) else entries

    def catch_up(self) -> None:
        """Notes that all traffic so far is settled, so that reports beyond it cannot hide later traffic."""
        self.unseen = max(self.unseen, sum(self.reported) - sum(self.counted))

    def warnings(self) -> list[str]:
        reported, counted, found = sum(self.reported), sum(self.counted), []
        if self.uncounted and counted >= reported:
            found.append(
                f"The gateway could not count {self.uncounted} of {self.requests} requests, so the usage "
                "is a lower bound. A reply was cut off, or gave no usage: a Chat Completions stream needs "
                "stream_options.include_usage."
            )
        if reported and self.reported != self.counted and (counted > reported or not self.uncounted):
            bill = "The larger is billed." if reported != counted else "The gateway's figures are billed."
            found.append(
                f"The adapter reported {_describe(self.reported)}, but the gateway counted "
                f"{_describe(self.counted)}. {bill}"
            )
        return found

    def _reports_will_do(self, reports: Sequence[ModelUsage], counts: list[ModelUsage], due: int) -> bool:
        """On a tie the adapter's entries are kept if they are as good, for they may name models and costs."""
        if not counts:
            return True
        whole = Spend.of(list(reports), self.price).usage_complete and all(each.complete for each in counts)
        same = self.reported == self.counted or _by_kind(reports) == _by_kind(counts)
        return whole and same and _tokens(reports) == due and not self.trust_traffic

    def _with_stated_cost(self, entries: list[ModelUsage], reports: Sequence[ModelUsage]) -> list[ModelUsage]:
        """Puts the dollars that the adapter stated on the gateway's entries, if they are more."""
        stated, priced = add_costs(each.cost_usd for each in reports), Spend.of(entries, self.price)
        covers_all = _tokens(reports) in (0, _tokens(entries)) and priced.usage_complete
        if not stated or stated <= (priced.cost or 0) or not (covers_all or priced.cost_complete):
            return entries
        return [each.model_copy(update={"cost_usd": 0 if n else stated}) for n, each in enumerate(entries)]


def _by_kind(entries: Sequence[ModelUsage], start: tuple[int, ...] = (0, 0, 0, 0)) -> tuple[int, ...]:
    return tuple(
        sum((getattr(entry, kind) or 0 for entry in entries), before)
        for kind, before in zip(_KINDS, start, strict=True)
    )


def _tokens(entries: Sequence[ModelUsage]) -> int:
    return sum(_by_kind(entries))


def _trimmed(entries: Sequence[ModelUsage], due: int) -> list[ModelUsage]:
    """The entries, less the tokens beyond `due`, which were billed before. The oldest go first."""
    excess, kept = _tokens(entries) - due, []
    if not excess:
        return list(entries)
    for entry in entries:
        # A stated cost would cover the tokens that are taken out.
        less: dict[str, int | None] = {"cost_usd": None}
        for kind in _KINDS:
            if taken := min(excess, getattr(entry, kind) or 0):
                less[kind] = getattr(entry, kind) - taken
                excess -= taken
        rest = entry.model_copy(update=less)
        if rest.cache_write_1h_tokens:
            rest.cache_write_1h_tokens = min(rest.cache_write_1h_tokens, rest.cache_write_tokens or 0)
        if rest.total_tokens or not (entry.complete or entry.is_total):
            kept.append(rest)
    return kept


def _describe(counts: tuple[int, ...]) -> str:
    names = ("input", "cache read", "cache write", "output")
    parts = [f"{count:,} {name}" for name, count in zip(names, counts, strict=True) if count]
    return f"{sum(counts):,} tokens" + (f" ({', '.join(parts)})" if parts else "")
