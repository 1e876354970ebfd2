"""Label selectors and node selector terms."""

import re

import msgspec

from moorage.model.meta import Labels, Wire


class Requirement(Wire, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value, or None for a missing label, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if len(self.values) == 1:
                left, right = _int64(value), _int64(self.values[0])
                if left is not None and right is not None:
                    return left > right if self.operator == "Gt" else left < right
        return False

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        values = f" ({', '.join(self.values)})" if self.values else ""
        return f"{self.key} {self.operator}{values}"


class Selector(msgspec.Struct, frozen=True, cache_hash=True):
    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Labels) -> "Selector":
        return cls(tuple(Requirement(key, "In", (labels[key],)) for key in sorted(labels)))

    def matches(self, labels: Labels) -> bool:
        for requirement in self.requirements:
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(tuple(dict.fromkeys(self.requirements + other.requirements)))

    def __str__(self) -> str:
        return ", ".join(map(str, self.requirements)) or "any labels"


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In"),))


class LabelSelector(Wire, frozen=True):
    match_labels: Labels = {}
    match_expressions: tuple[Requirement, ...] = ()


def selector(stated: LabelSelector | None, absent: Selector = NOTHING) -> Selector:
    if stated is None:
        return absent
    return Selector.of(stated.match_labels) & Selector(stated.match_expressions)


class NodeTerm(Wire, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Wire, frozen=True):
    """Selects the nodes that match any one term."""

    node_selector_terms: tuple[NodeTerm, ...] = ()


def _int64(text: str | None) -> int | None:
    if text is None or not re.fullmatch(r"[-+]?[0-9]{1,63}", text):
        return None
    return int(text) if -(2**63) <= int(text) < 2**63 else None
