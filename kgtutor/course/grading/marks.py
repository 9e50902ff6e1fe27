"""What grading gives: a mark for each exercise, and a result for each submission."""

from dataclasses import dataclass, field

from kgtutor.course.grading.scheme import Scheme
from kgtutor.course.grading.submissions import Submission

ORDINARY = ("passed", "failed", "not attempted")


@dataclass(frozen=True)
class Mark:
    status: str  # ordinary, or: missing, syntax error, borrowed, timed out, out of memory, crashed
    message: str = ""
    details: dict[str, str] = field(default_factory=dict)  # the failing input, expected, actual


@dataclass(frozen=True)
class Result:
    submission: Submission
    scheme: Scheme
    seed: int
    marks: dict[str, Mark]  # empty if the submission could not be read

    @property
    def earned(self) -> dict[str, float]:
        passed = {name for name, mark in self.marks.items() if mark.status == "passed"}
        return {name: points * (name in passed) for name, points in self.scheme.points.items()}

    @property
    def score(self) -> float:
        return round(sum(self.earned.values()), 6)

    @property
    def max_score(self) -> float:
        return round(sum(self.scheme.points.values()), 6)

    @property
    def too_low(self) -> bool:
        return self.score < self.scheme.pass_mark

    @property
    def notes(self) -> str:
        """Whatever deserves an instructor's look."""
        marks = self.marks.items()
        odd = [f"{name}: {mark.status}." for name, mark in marks if mark.status not in ORDINARY]
        return " ".join([*self.submission.notes, *odd])
