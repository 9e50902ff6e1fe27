"""A vocabulary: unique readable names, and finding one from what a person types."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from torch import Tensor

from kgtutor.errors import KgtutorError, unknown


class Names(tuple[str, ...]):
    """A tuple of names whose positions are ids. `keys` holds the source's own ids, if any."""

    keys: tuple[str, ...]

    def __new__(cls, names: Iterable[str] = (), keys: Sequence[str] = ()) -> Self:
        self = super().__new__(cls, names)
        self.keys = tuple(keys)
        return self

    @cached_property
    def ids(self) -> dict[str, int]:
        """The id of each name, and of each key."""
        return {name: index for names in (self.keys, self) for index, name in enumerate(names)}

    @cached_property
    def _array(self) -> np.ndarray:
        return np.array(self, dtype=object)

    def of(self, ids: Tensor) -> np.ndarray:
        """The names of these ids."""
        return self._array[ids.cpu().numpy()]

    def matches(self, name: str) -> list[int]:
        """The id of this very name, or else of each that differs in case or by a qualifier."""
        if name in self.ids:
            return [self.ids[name]]
        wanted = unicodedata.normalize("NFC", str(name)).strip().casefold()
        folded = [each.casefold() for each in self]
        same = [index for index, each in enumerate(folded) if each == wanted]
        return same or [i for i, each in enumerate(folded) if each.startswith(f"{wanted} (")]

    def find(self, name: str, kind: str) -> int:
        """The id of the one match. Errors call the name a `kind`, such as "entity"."""
        matches = self.matches(name)
        if not matches:
            raise unknown(kind, name, self)
        if len(matches) > 1:
            choices = ", ".join(repr(self[index]) for index in matches[:20])
            more = f" and {len(matches) - 20} more" if len(matches) > 20 else ""
            raise KgtutorError(f"The {kind} {name!r} is ambiguous; choose from {choices}{more}.")
        return matches[0]

    def relabelled(self, labels: Mapping[str, str]) -> "Names":
        """Swap keys for labels; a label that several keys share becomes "label (key)"."""
        names = [labels.get(key, key) for key in self]
        uses = Counter(names)
        pairs = zip(names, self, strict=True)
        return Names((f"{name} ({key})" if uses[name] > 1 else name for name, key in pairs), self)
