"""JSON documents with one member changed, as an edit by hand or another tool may leave them."""

import copy
import random

VALUES = (None, True, False, 0, 1, -1, 3, 64, 2**31, 2**63, 1.5, "", "64", "ü", [], [1], [0, 0], {})


def _places(container):
    keys = container if isinstance(container, dict) else range(len(container))
    for key in keys:
        yield container, key
        if isinstance(container[key], dict | list):
            yield from _places(container[key])


def mutations(document, count):
    """Copies of `document`, each with one member replaced or removed, and words that say which."""
    for _ in range(count):
        mutated = copy.deepcopy(document)
        container, key = random.choice(list(_places(mutated)))
        if random.random() < 0.1:
            del container[key]
            yield mutated, f"without {key}"
        else:
            container[key] = random.choice(VALUES)
            yield mutated, f"{key} = {container[key]!r}"
