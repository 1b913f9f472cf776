"""Who manages each patient, who may read what, who may answer whom, and which details each sees, as
docs/roster.md and docs/patients.md have it.

A scope is a hospital, which covers those below it in `parents`, or None for an admin. Dates are ISO
days. One patient's records must differ in hospital or day, and follow-ups in day, since the model
leaves ties to the tests that are about them.
"""
from dataclasses import dataclass, field
from datetime import date, timedelta

CLAIMS = "enrolled", "transferred"
ENDINGS = "lost", "declined", "moved_away"
EDITS = "details_changed", "renamed", "details_dismissed"
SEQUENCED = *CLAIMS, "assigned", *ENDINGS, "died"
KINDS = *EDITS, "called", *SEQUENCED
NOW = "9999"


@dataclass(eq=False)
class Entry:
    """A care event if `kind` is among KINDS, or else a "visit", a "reading" or an "attachment"."""
    kind: str
    hospital: str
    day: str
    author: object = None
    doctor: str = None
    standing: str = None
    sequence: int = 0
    clock: str = ""  # the time of day, if it has one
    name: str = None
    phone: str = None

    @property
    def counts(self):
        return self.standing in (None, "in_force")

    @property
    def needs_standing(self):
        return self.kind in (*CLAIMS, "died")


@dataclass
class Patient:
    parents: dict = field(default_factory=dict)
    entries: list = field(default_factory=list)
    arrivals: list = field(default_factory=list)  # every entry, though it was voided since

    def covers(self, scope, hospital):
        while scope is not None and hospital not in (scope, None):
            hospital = self.parents.get(hospital)
        return scope is None or hospital == scope

    def events(self, *kinds, day=NOW):
        """The one that applies last is first."""
        found = sorted((entry for entry in self.entries
                        if entry.kind in (kinds or KINDS) and entry.day <= day),
                       key=lambda entry: entry.hospital)
        return sorted(found, reverse=True, key=lambda entry: (
            entry.day, entry.sequence, entry.clock, KINDS.index(entry.kind)))

    def claim(self, day=NOW):
        return next((event for event in self.events(*CLAIMS, day=day) if event.counts), None)

    def visits(self, day=NOW):
        return [entry for entry in self.entries if entry.kind == "visit" and entry.day <= day]

    def manager(self, day=NOW):
        latest = self.claim(day) or max(self.visits(day), key=lambda v: v.day, default=None)
        return latest and latest.hospital

    def doctor(self, day=NOW):
        manager = self.manager(day)
        for event in self.events(*CLAIMS, "assigned", day=day) if manager else []:
            if event.kind == "assigned":
                if event.doctor and self.covers(event.hospital, manager):
                    return event.doctor
            elif event.counts and (event.hospital != manager or event.doctor):
                return event.doctor if event.hospital == manager else None
        return None

    def ending(self, hospital, day=NOW):
        for event in self.events(*CLAIMS, *ENDINGS, day=day) if hospital else []:
            if event.kind in CLAIMS and event.counts and event.hospital == hospital:
                break
            if event.kind in ENDINGS and self.covers(event.hospital, hospital):
                is_back = any(visit.day > event.day and self.covers(hospital, visit.hospital)
                              for visit in self.visits(day))
                return None if is_back else event.kind
        return None

    def status(self, day=NOW):
        if any(event.counts for event in self.events("died", day=day)):
            return "died"
        is_in = self.visits(day) or any(event.counts for event in self.events("enrolled", day=day))
        return self.ending(self.manager(day), day) or ("active" if is_in else "not_enrolled")

    def readable(self, scope, shared_history=False):
        claims = [event for event in self.events(*CLAIMS) if event.standing == "in_force"]
        reads_all = any(self.covers(scope, claim.hospital) for claim in claims
                        if shared_history or claim is self.claim())
        return [entry for entry in self.entries if reads_all or self.covers(scope, entry.hospital)]

    def admits(self, scope):
        claim = self.claim()
        return bool(claim) and self.covers(scope, claim.hospital) or all(
            self.covers(scope, entry.hospital) for entry in self.entries if entry.counts)

    def holder(self, request):
        if self.claim():
            return self.claim().hospital
        others = [entry for entry in self.entries
                  if entry.counts and not self.covers(request.hospital, entry.hospital)]
        newest = {(entry.hospital, entry.kind): entry
                  for entry in sorted(others, key=lambda entry: entry.day)
                  if entry.kind not in KINDS}
        ranked = sorted(sorted(newest.values(), key=lambda entry: entry.hospital), reverse=True,
                        key=lambda entry: (entry.kind == "visit", entry.day))
        ranked += [event for event in self.events() if event in others]
        best = min(ranked, key=lambda entry: entry.author == request.author, default=None)
        return best and best.hospital

    def is_released(self, request):
        return self.ending(self.holder(request)) == "moved_away"

    def requests(self):
        return [event for event in self.events() if event.standing == "pending"]

    def may_answer(self, scope, request):
        return self.covers(scope, self.holder(request) or request.hospital)

    def details(self, scope):
        """The name and the phone."""
        manager = self.manager()
        manages = manager and self.covers(scope, manager)
        readable = self.readable(scope)
        spellings = {(entry.hospital, entry.name, entry.phone) for entry in self.arrivals}
        said = sorted((entry for entry in readable
                       if entry.kind != "details_dismissed" or len(spellings) == 1),
                      key=lambda entry: (entry.day, entry.clock))
        inside = [entry for entry in said if not manages or self.covers(manager, entry.hospital)]
        was_inside, unclaimed = [], []
        for entry in said:
            eve = str(date.fromisoformat(entry.day) - timedelta(1))
            claims = [claim for claim in (self.claim(eve), self.claim(entry.day)) if claim]
            was_inside += [entry] * any(self.covers(c.hospital, entry.hospital) for c in claims)
            unclaimed += [entry] * (not self.claim(eve))

        used = {entry.name for entry in said} - {None}
        names = [entry.name for entry in self.arrivals if entry.name in used
                 and (manages and self.claim() or self.covers(scope, entry.hospital))][:1]
        names += [entry.name for entry in said if entry.kind == "renamed" and entry.name and (
            entry in inside + was_inside
            or entry in unclaimed and any(entry.name == own.name for own in inside))]
        phones = [entry for entry in said if entry.phone and entry.name in (None, *names)]
        first = [entry for entry in phones if entry in inside + was_inside * bool(self.claim())]
        phones = first or [entry for entry in phones if entry in was_inside + unclaimed]
        return names[-1] if names else None, phones[-1].phone if phones else None

    def _next_sequence(self, event, hands_over, among=None):
        last = next((other for other in self.events(*SEQUENCED)
                     if other.day == event.day and other.counts and other is not event
                     and (hands_over or other in among)), None)
        return last.sequence + 1 if last and (last.sequence or hands_over or event.doctor) else 0

    def add(self, scope, entry, shared_history=False):
        needs_consent = entry.needs_standing and not self.admits(scope)
        if entry.needs_standing:
            waits = needs_consent and not self.is_released(entry)
            entry.standing = "pending" if waits else "in_force"
        if entry.kind in SEQUENCED and entry.counts:
            entry.sequence = self._next_sequence(entry, needs_consent,
                                                 self.readable(scope, shared_history))
        self.entries.append(entry)
        self.arrivals.append(entry)
        if entry.kind == "moved_away":
            released = [request for request in self.requests() if self.is_released(request)]
            firsts = {request.kind == "died": request for request in reversed(released)}
            sequences = [self._next_sequence(request, True) for request in firsts.values()]
            for request, sequence in zip(firsts.values(), sequences):
                request.standing, request.sequence = "in_force", sequence
                request.author = entry.author

    def answer(self, request, standing, author):
        if standing == "in_force":
            request.sequence = self._next_sequence(request, True)
        request.standing, request.author = standing, author

    def absorb(self, merged, author):
        """Merges another identity into this one."""
        claim = merged.claim()
        demoted = [event for event in merged.entries if event.standing == "in_force"
                   and not self.admits((claim or event).hospital)]
        for event in demoted:
            event.standing, event.author = "pending", author
        self.entries += merged.entries
