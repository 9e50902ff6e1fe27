"""The chapters as a reader who solved every exercise would hand them in."""

import ast
import json
import re
import runpy
from pathlib import Path

from kgtutor.course.checker import functions_of
from kgtutor.course.exercise import load_exercises, solution_files
from kgtutor.paths import book_folder

LABS = [name for name in solution_files() if name.endswith("_lab")]
LESSONS = [name for name in solution_files() if name not in LABS]


def lab_answers(lab):
    """A lab's solutions run the library, which earns no mark. These were written from its text."""
    return runpy.run_path(str(Path(__file__).with_name("lab_answers") / f"{lab}.py"))


def chapter_notebook(chapter):
    """Its path, or None for solutions whose chapter has no notebook."""
    marker = json.dumps(f'start_chapter("{chapter}")')[1:-1]
    notebooks = book_folder("chapters").glob("*.ipynb")
    return next((each for each in notebooks if marker in each.read_text("utf-8")), None)


def free_names(node):
    inside = list(ast.walk(node))
    names = [each for each in inside if isinstance(each, ast.Name)]
    bound = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    bound |= {each.arg for each in inside if isinstance(each, ast.arg)}
    return {each.id for each in names} - bound


def with_its_needs(function, answered=()):
    """A function's source, after the imports and helpers that it uses from its own file.

    The names in `answered` are left to the reader's earlier answers.
    """
    code = functions_of(function)[0].__code__
    text = Path(code.co_filename).read_text("utf-8")
    nodes, seen, parts = ast.parse(text).body, {*answered}, []

    def add(name):
        if name in seen:
            return
        seen.add(name)
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = f"from {node.module} import" if hasattr(node, "module") else "import"
                wanted = [x for x in node.names if (x.asname or x.name.split(".")[0]) == name]
                parts.extend(f"{start} {ast.unparse(alias)}" for alias in wanted)
            elif name in (
                getattr(node, "name", ""),
                *map(ast.unparse, vars(node).get("targets", ())),
            ):
                for each in sorted(free_names(node)):
                    add(each)
                parts.append(ast.unparse(node))

    add(function.__name__)
    return "\n".join(parts)


def solved_notebook(chapter, notebook=None):
    """The notebook, with each stub replaced by its solution's source."""
    notebook = notebook or json.loads(chapter_notebook(chapter).read_bytes())
    answered = []
    for name, exercise in load_exercises(chapter).items():
        for cell in notebook["cells"]:
            source = "".join(cell["source"])
            if cell["cell_type"] == "code" and re.search(
                rf"^(def|class) {name}\(", source, re.MULTILINE
            ):
                (stub,) = [x for x in ast.parse(source).body if getattr(x, "name", "") == name]
                lines = source.splitlines()
                right = lab_answers(chapter)[name] if chapter in LABS else exercise.solution
                answer = with_its_needs(right, answered)
                lines[stub.lineno - 1 : stub.end_lineno] = [answer]
                cell["source"] = "\n".join(lines)
        answered.append(name)
    return notebook
