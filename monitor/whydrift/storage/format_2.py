"""The steps from format 1 to format 2, on raw maps.

They use nothing from the rest of whydrift, so that its later changes can't change what they do.
"""

from ast import literal_eval
from typing import Any

import numpy as np

Raw = dict[str, Any]


def unchanged(raw: Any) -> Any:
    return raw


def checkpoint(raw: Raw) -> Raw:
    return _renamed(raw, place="position")


def shipment(raw: Raw) -> Raw:
    return raw | {"secrets": {"sensitive": [], "prototypes": False}}


def outbox(events: list[Raw]) -> list[Raw]:
    return events


def reference(raw: Raw) -> Raw:
    raw = _renamed(raw, lessons="learned_since")
    # These are now said by the privacy policy, under the settings in force.
    raw["notices"] = [text for text in raw["notices"] if not text.startswith("attributes.sens")]
    raw["indicators"] = _indicators(raw.pop("signs"))
    raw["space"]["frequencies"] = _frequencies(raw["space"]["schema"])
    return raw


def _owners(schema: Raw) -> list[int]:
    sizes = [1] * len(schema["numeric"]) + [len(each["axes"]) + 1 for each in schema["vectors"]]
    return [attribute for attribute, size in enumerate(sizes) for _ in range(size)]


def _indicators(signs: Raw) -> Raw:
    """Format 1 left their order to the code. This is that order, written out."""
    schema = signs["schema"]
    numbers = range(len(_owners(schema)))
    first = len(schema["numeric"]) + len(schema["vectors"])
    vocabularies = list(schema["vocabularies"].values())
    every = range(first + len(vocabularies))
    kinds = ["low"] * 3 + ["high"] * 4 + ["under", "over"]
    bounds = [*signs["levels"], *signs["residuals"]]
    table = [
        (kind, row, at[row]) for kind, at in zip(kinds, bounds, strict=True) for row in numbers
    ]
    table += [("misfit", row, bar) for bar in signs["surprises"] for row in every]
    table += [("missing", row, 0) for row in every] + [("faulty", row, 0) for row in range(first)]
    for row, labels in enumerate(vocabularies):
        table += [("value", row, code) for code in range(min(len(labels), 16))]
    table += [("new", row, 0) for row in range(len(vocabularies))]
    return {
        "schema": schema,
        "kinds": [kind for kind, _, _ in table],
        "rows": np.array([row for _, row, _ in table], int),
        "bounds": np.array([bound for _, _, bound in table], float),
        "surprise": float(signs["surprises"][-1]),
        "whole": signs["whole"],
    }


def _frequencies(schema: Raw) -> Any:
    """Format 1 drew them again from this seed at every start."""
    width = len(_owners(schema)) + len(schema["numeric"]) + len(schema["vectors"])
    width += sum(min(len(labels), 12) + 2 for labels in schema["vocabularies"].values())
    draws = np.random.default_rng(0).normal(size=(width, 60))
    return np.asarray(draws / np.resize((1, 2, 4, 8, 16), 60), np.float32)


def state(raw: Raw) -> Raw:
    watch, current = raw["watch"], raw["reference"] and reference(raw["reference"])
    stage = "trial" if raw["file"] else "final"
    if current is None or current["provisional"]:
        stage = "provisional" if current else "empty"
    fields = [key for key in raw["said"] if key.startswith("field/")]
    sensitive, _, mode = literal_eval(raw["privacy"])
    lifecycle = {
        "stage": stage,
        "reference": current,
        "earlier": [reference(each) for each in raw["earlier"]],
        "warmup": raw["warmup"] and _renamed(raw["warmup"], archive="blocks"),
        "training": raw["lesson"],
        "notices": _notices([key for key in raw["said"] if key not in fields]),
        **{key: raw[key] for key in ("dropped", "from_file", "file", "changes")},
    }
    evaluator = {
        "windows": {
            "assigner": raw["cutter"],
            "history": {key: watch[key] for key in ("panes", "span")},
            **{key: raw[key] for key in ("seen", "time", "clock", "pane")},
        },
        "lifecycle": lifecycle,
        "verdicts": {"count": watch["windows"], "latest": watch["window"]}
        | {key: watch[key] for key in ("missing", "lasted")},
        "tracker": {
            "streak": watch["streak"],
            "incident": watch["incident"] and _renamed(watch["incident"], archive="blocks"),
            "count": watch["incidents"],
        },
        # Format 1 hid less than its settings asked, so what it quoted is hidden afresh.
        "exemplars": None if sensitive else raw["exemplars"],
        "secrets": {"sensitive": [], "prototypes": mode == "prototypes"},
        "display": list(literal_eval(raw["privacy"])[1]),
    }
    scorer = {"totals": raw["totals"], "notices": _notices(fields)}
    return {"terms": raw["terms"], "scorer": scorer, "evaluator": evaluator}


def _notices(keys: list[str]) -> Raw:
    return {"said": dict.fromkeys(sorted(keys), 0)}


def _renamed(raw: Raw, **names: str) -> Raw:
    return {names.get(key, key): value for key, value in raw.items()}
