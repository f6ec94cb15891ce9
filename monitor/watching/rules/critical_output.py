"""`critical_output`: one answer failed a criterion or a check that is marked critical."""

from dataclasses import dataclass

from monitor.common.text import one_line, shorten
from monitor.explain.examples import Excerpt
from monitor.explain.impact import Failure
from monitor.messages import Alert
from monitor.model.slices import slice_of
from monitor.watching.incidents.course import Course
from monitor.watching.incidents.incident import Incident, found_late
from monitor.watching.rules.events import Arrival, Tick
from monitor.watching.rules.rule import Rule, Symptom
from monitor.watching.settings import WatchSettings
from monitor.watching.state import AppState


@dataclass(slots=True)
class CriticalOutput(Rule):
    kind = "critical_output"
    held_until_caught_up = True  # Only history from before the first start is ever held.

    last_made_at: float = 0.0  # By the app's clock.
    last_judged_at: float = 0.0

    def on_result(self, app: AppState, arrival: Arrival) -> list[Alert]:
        alerts = []
        if incident := self.incident(app):
            # In a backlog it goes by the time of judging, so that the backlog is one page.
            by_judging = arrival.stale and not incident.held
            now = app.judged_at if by_judging else app.clock
            alerts += self._end_if_quiet(app, now, arrival.settings, by_judging=by_judging)
        if arrival.result.critical and arrival.established:
            alerts += self._add(app, arrival)
        return alerts

    def on_tick(self, app: AppState, tick: Tick) -> list[Alert]:
        incident = self.incident(app)
        if not (incident and tick.caught_up):
            return []
        # A flood that is scored late is not over while it is being scored.
        return self._end_if_quiet(app, tick.at, tick.settings, by_judging=not incident.held)

    def on_accepted(self, app: AppState, incident: Incident) -> None:
        """Nothing makes a critical output normal, so the next one pages again."""

    def resume(self, app: AppState, incident: Incident) -> bool:
        self.last_made_at = max(app.clock, incident.alert.at.timestamp())
        self.last_judged_at = app.judged_at
        return True

    def _end_if_quiet(
        self, app: AppState, now: float, settings: WatchSettings, *, by_judging: bool
    ) -> list[Alert]:
        last = max(self.last_made_at, self.last_judged_at) if by_judging else self.last_made_at
        minutes = settings.critical_output.quiet_minutes
        end = last + 60 * minutes
        if now < end:
            return []
        return self.resolve(app, end, f"No critical output for {minutes:g} minutes")

    def _add(self, app: AppState, arrival: Arrival) -> list[Alert]:
        self.last_made_at = app.clock
        self.last_judged_at = arrival.result.judged_at.timestamp()
        is_history = arrival.stale and arrival.preexisting
        incident = self.incident(app)
        if incident and (is_history or not incident.held):
            if incident.course:
                _count(incident.course, app, arrival)
            return []
        why = "It is from before the monitor started, and a new alert takes over"
        ended = self.resolve(app, arrival.at, why)
        course = Course(arrival.at)
        _count(course, app, arrival)
        alert = self._alert(app, arrival)
        if arrival.stale and not is_history:
            alert = found_late(alert, arrival.now)
        return ended + self.fire(app, Incident(alert, course=course, held=is_history))

    def _alert(self, app: AppState, arrival: Arrival) -> Alert:
        result = arrival.result
        model = result.record.model
        names = one_line(", ".join(result.critical), 200)
        if result.filtered:
            headline = (
                f"The judge's content filter refused an output, so it counts as failing {names}."
            )
        else:
            headline = f"An output failed {names}, which the rubric marks critical."
        symptom = Symptom("critical", shorten(result.critical[0]), headline, since=arrival.at)
        changes = {
            "suspects": [slice_of("model", model).as_suspect()] if model else [],
            "examples": [Excerpt.of(result).as_example()],
        }
        return self.new_alert(app, symptom, arrival.at, result.id).model_copy(update=changes)


def _count(course: Course, app: AppState, arrival: Arrival) -> None:
    course.incident.tally.add(Failure.of(arrival.result, app.count, arrival.at))
    course.ended_at = max(course.ended_at, arrival.at)
