"""The columns and arrays of a data set, and which of them play which role."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.readers.source import Selection

MAX_COLUMNS = 16_384
ROLES = ("weight", "id", "truth")

Kind: TypeAlias = Literal["integer", "float", "boolean", "text", "other"]

_ROLE_NAMES = {
    "id": r"(.*[_ .])?(ids?|index|idx)|(geoname|object|particle|[ufg]|uu)ids?|row|key|nr|no\.?|#|unnamed: \d+"
    r"|__index_level_\d+__",
    "truth": r"(.*[_ .])?(labels?|class|cluster|target|truth|category|species)(_?id)?",
    "weight": r"(sample_)?weights?",
}


@dataclass(frozen=True)
class Field:
    """A table's column or a group's array."""

    name: str
    kind: Kind
    width: int | None = None  # values a row, for a 2-D array or a list column
    is_index: bool = False  # the format itself says that it labels rows

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("integer", "float", "boolean")

    @property
    def likely_role(self) -> str | None:
        """The role that its name suggests, other than that of a coordinate."""
        name = re.sub(r"(?<=[a-z])(?=I[dD]s?$)", "_", self.name.rsplit("/", 1)[-1]).lower()
        named = [role for role in ("truth", "id", "weight") if re.fullmatch(_ROLE_NAMES[role], name)]
        if self.width is not None:
            return None
        return named[0] if named else "id" if self.is_index else None

    def __str__(self) -> str:
        return f"{self.name} ({self.kind}{'' if self.width is None else f' x {self.width}'})"


@dataclass(frozen=True)
class Choice:
    """The fields that a run reads."""

    coordinates: tuple[Field, ...]
    roles: dict[str, Field]  # keyed by those of ROLES that are given

    @property
    def fields(self) -> list[Field]:
        return list(dict.fromkeys((*self.coordinates, *self.roles.values())))

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def columns(self) -> tuple[str, ...]:
        names: list[str] = []
        for field in self.coordinates:
            names += (
                [field.name] if field.width is None else [f"{field.name}[{i}]" for i in range(field.width)]
            )
        return tuple(names)


def kind_of(dtype: np.dtype) -> Kind:
    kinds: dict[str, Kind] = {"iu": "integer", "f": "float", "b": "boolean", "OSTU": "text"}
    return next((kind for codes, kind in kinds.items() if dtype.kind in codes), "other")


def listing(items: Iterable[object], limit: int = 30) -> str:
    names = [str(item) for item in items]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more or "nothing"


def check_width(columns: int, place: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{place} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Each row must be one point: "
            "transpose the data, choose some with input.columns, or reduce them first, for instance by PCA."
        )
    if columns == 0:
        raise InputError(f"{place} has no columns. Each row must hold the coordinates of one point.")


def refuse_settings(selection: Selection, settings: Sequence[str], reason: str) -> None:
    for setting in settings:
        if getattr(selection, setting) not in (None, "error" if setting == "missing_chunks" else None):
            raise InputError(f"input.{setting} does not apply: {reason}. Remove it.")


def find(fields: Sequence[Field], key: str | int, setting: str, place: str) -> Field:
    """The field of that name or position. Letter case matters only where it tells two fields apart."""
    if isinstance(key, str):
        matches = [field for field in fields if field.name == key] or [
            field for field in fields if field.name.casefold() in (key.casefold(), f"obs/{key.casefold()}")
        ]
    else:
        matches = list(fields[key : key + 1]) if key >= 0 else []
    if len(matches) != 1:
        fault = "matches several names in" if matches else "is not in"
        raise InputError(f"input.{setting}: {key!r} {fault} {place}, which holds: {listing(fields)}.")
    return matches[0]


def choose_roles(fields: Sequence[Field], selection: Selection, place: str) -> dict[str, Field]:
    keys = {role: getattr(selection, role) for role in ROLES}
    roles = {role: find(fields, key, role, place) for role, key in keys.items() if key is not None}
    for role, field in roles.items():
        check_role(role, field)
    return roles


def check_role(role: str, field: Field) -> None:
    if field.width is not None or field.kind == "other" or (role == "weight" and not field.is_numeric):
        wanted = "number" if role == "weight" else "integer or text"
        raise InputError(f"input.{role} needs one {wanted} a row, but it is {field}. Choose another.")


def choose(fields: Sequence[Field], selection: Selection, place: str) -> Choice:
    """Applies `columns`, `weight`, `id` and `truth`. Without `columns`, asks rather than guesses."""
    roles = choose_roles(fields, selection, place)
    if selection.columns is None:
        coordinates = _evident_coordinates([field for field in fields if field not in roles.values()], place)
    else:
        check_width(len(selection.columns), "input.columns")
        by_name = {field.name: field for field in fields}
        unique = len(by_name) == len(fields)
        coordinates = [
            by_name[key] if unique and key in by_name else find(fields, key, "columns", place)
            for key in selection.columns
        ]
    check_width(sum(1 if field.width is None else field.width for field in coordinates), place)
    _check_coordinates(coordinates, roles, place)
    return Choice(tuple(coordinates), roles)


def _check_coordinates(coordinates: Sequence[Field], roles: dict[str, Field], place: str) -> None:
    taken = {field.name: f"input.{role}" for role, field in roles.items()}
    for field in coordinates:
        if field.name in taken:
            raise InputError(
                f"input.columns: {field.name} is already used in {taken[field.name]}. Name it only once."
            )
        if not field.is_numeric:
            raise InputError(f"input.columns: {field} in {place} does not hold numbers. Leave it out.")
        taken[field.name] = "input.columns"


def _evident_coordinates(unclaimed: Sequence[Field], place: str) -> list[Field]:
    numeric = [field for field in unclaimed if field.is_numeric]
    wide = [field for field in numeric if field.width is not None]
    doubtful = [field for field in numeric if field.likely_role]
    holds = f"It holds: {listing(unclaimed)}."
    if not numeric:
        raise InputError(f"{place} has no numbers to use as coordinates. {holds} Check input.path.")
    if len(wide) == 1 and len(numeric) == 1 + len(doubtful):
        return wide
    if wide:
        raise InputError(
            f"{place} has several candidates for the coordinates. {holds} "
            "Name an array with input.array, or columns with input.columns."
        )
    if doubtful:
        raise InputError(
            f"In {place}, {doubtful[0].name!r} may not be a coordinate. {holds} List the coordinates in "
            f"input.columns, or set input.{doubtful[0].likely_role}: {doubtful[0].name!r}."
        )
    return numeric
