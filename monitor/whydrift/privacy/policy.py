"""The one answer to "may this be shown?", for events, metrics, logs, the page and reports."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from whydrift.data.arrays import Bools
from whydrift.data.batch import Batch
from whydrift.data.names import covers, folded
from whydrift.data.roles import ALWAYS_MISSING
from whydrift.data.schema import Schema
from whydrift.formatting import listed, relisted
from whydrift.privacy.disclosure import telltales
from whydrift.settings.monitor import MonitorSettings


@dataclass(frozen=True)
class Secrets:
    """What settings ask to be hidden. Those of several replicas add up."""

    sensitive: frozenset[str] = frozenset()
    prototypes: bool = False

    @classmethod
    def of(cls, settings: MonitorSettings) -> Self:
        attributes = settings.attributes
        # What is dropped on arrival needs no hiding, and would look misspelt.
        kept = (name for name in attributes.sensitive if not covers(attributes.ignore, name))
        return cls(frozenset(kept), settings.exemplars.mode == "prototypes")

    def __or__(self, other: "Secrets") -> "Secrets":
        return Secrets(self.sensitive | other.sensitive, self.prototypes or other.prototypes)

    def __bool__(self) -> bool:
        return bool(self.sensitive) or self.prototypes


@dataclass(frozen=True)
class Policy:
    """Secrets, as they apply to the fields of one reference.

    unmatched: sensitive names that no field has. Any field may be the one that was meant, so no
        value at all is shown.
    telltales: fields that would give a sensitive one away.

    >>> policy = Policy(Secrets(frozenset({"Net Weight", "balances"})))
    >>> policy.shows("net_weight"), policy.shows("tax"), policy.name("balances.ann@example.com")
    (False, True, 'balances.*')
    """

    secrets: Secrets = Secrets()
    unmatched: tuple[str, ...] = ()
    telltales: tuple[str, ...] = ()

    @classmethod
    def of(cls, secrets: Secrets, schema: Schema, rows: Batch) -> Self:
        """rows: a sample of the reference."""
        if not secrets.sensitive:
            return cls(secrets)
        filled = [name for name, role in schema.roles.items() if role.reason != ALWAYS_MISSING]
        policy = cls.among(secrets, schema.roles, filled)
        if policy.unmatched:
            return policy
        return replace(policy, telltales=tuple(telltales(schema, rows, policy.shows)))

    @classmethod
    def among(cls, secrets: Secrets, fields: Collection[str], filled: Collection[str]) -> Self:
        """A name is matched by a field that it covers, or by a `filled` one that it lies inside."""
        unmatched = [
            name
            for name in sorted(secrets.sensitive)
            if not (any(covers([name], field) for field in fields) or covers(filled, name))
        ]
        return cls(secrets, tuple(unmatched))

    @property
    def shows_rows(self) -> bool:
        """False if only averages of many rows may be shown."""
        return not self.secrets.prototypes

    def shows(self, field: str) -> bool:
        """Whether its values may be shown. Not so for a list that has a sensitive field inside."""
        sensitive = self.secrets.sensitive
        if not sensitive:
            return True
        if self.unmatched or field in self.telltales or covers(sensitive, field):
            return False
        return not any(covers([field], name) for name in sensitive)

    def hides_more_than(self, old: "Policy") -> bool:
        stricter = old.secrets | self.secrets != old.secrets
        return stricter or not {*self.unmatched, *self.telltales} <= {
            *old.unmatched,
            *old.telltales,
        }

    def hidden(self, fields: Sequence[str]) -> Bools:
        return np.array([not self.shows(field) for field in fields], bool)

    def name(self, field: str) -> str:
        """What to call it. The keys inside a sensitive field may be values, as a map's are."""
        if "." not in field or not self.secrets.sensitive:
            return field
        if field not in self._names:
            around = [name for name in self.secrets.sensitive if covers([name], field)]
            if around or self.unmatched:
                depth = max((folded(name).count(".") for name in around), default=0) + 1
                steps = field.split(".")
                self._names[field] = ".".join(steps[:depth] + ["*"] * (len(steps) > depth))
        return self._names.get(field, field)

    @cached_property
    def _names(self) -> dict[str, str]:
        return {}

    def names(self, fields: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(map(self.name, fields)))

    def told(self, notices: Iterable[str]) -> list[str]:
        """A reference's notices, which may list fields, followed by the policy's own."""
        told = [relisted(notice, self.names) for notice in notices]
        told += [
            f"attributes.sensitive names {name!r}, which no tuple of the reference has: is it "
            "misspelt? Until it is mended or removed, no field's values are shown"
            for name in self.unmatched
        ]
        if self.telltales:
            names = listed(self.names(self.telltales))
            told.append(f"hidden too, or a sensitive attribute could be worked out: {names}")
        return told
