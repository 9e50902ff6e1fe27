"""Grading notebooks in bulk. It guards against accidents, and is not a sandbox."""

from kgtutor.course.grading.batch import grade
from kgtutor.course.grading.gradescope import for_gradescope
from kgtutor.course.grading.marks import Mark, Result
from kgtutor.course.grading.report import gradebook, write_feedback
from kgtutor.course.grading.supervisor import Limits

__all__ = ["Limits", "Mark", "Result", "for_gradescope", "grade", "gradebook", "write_feedback"]
