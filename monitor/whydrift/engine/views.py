"""A reference described for people: on the page, in the terminal and in the Python API."""

from typing import Any

from msgspec import to_builtins

from whydrift import formatting
from whydrift.privacy.policy import Policy
from whydrift.privacy.redaction import masked
from whydrift.reference.model import Reference


def describe(reference: Reference, policy: Policy) -> dict[str, Any]:
    secret = policy.hidden(reference.schema.attributes)
    roles = {role.attribute: role for role in (masked(each, policy) for each in reference.roles)}
    return {
        "id": reference.id,
        "size": reference.size,
        "learned_since": reference.learned_since,
        "provisional": reference.provisional,
        "method": reference.terms["method"],
        "notices": policy.told(reference.notices),
        "attributes": to_builtins(list(roles.values())),
        "invariants": [
            {
                "formula": formula.text,
                "attributes": list(formula.attributes),
                "when": when,
                "weight": formatting.digits(weight, 3),
            }
            for when, weight, formulas in reference.invariants.describe(secret)
            for formula in formulas
        ],
    }
