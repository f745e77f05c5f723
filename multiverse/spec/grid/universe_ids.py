"""Universe ids: a hash of the active options other than `Choice.id_baseline`, the same in every spec."""

import hashlib
import json
from collections.abc import Iterable

from multiverse.spec.option_parameters import get_parameter_values, list_changed_parameters
from multiverse.spec.options import Cell, Option

ID_LENGTH = 12


def compute_universe_id(active_options: Cell, baselines: Cell) -> str:
    """Return the id of a universe. `active_options` must omit its inactive choices."""
    return hash_id_fragments(
        build_id_fragment(choice, option, baselines) for choice, option in active_options.items()
    )


def build_id_fragment(choice: str, option: Option, baselines: Cell) -> str:
    """Serialize an option for hashing. The baseline of its choice gives an empty string.

    Parameters at their default are omitted, so that adding a parameter to an option changes no id.
    """
    if option == baselines[choice]:
        return ""
    values = get_parameter_values(option)
    changed_values = {name: values[name] for name in list_changed_parameters(option)}
    return json.dumps([choice, option.name, changed_values], sort_keys=True, default=str)


def hash_id_fragments(fragments: Iterable[str]) -> str:
    return hashlib.sha256("".join(sorted(fragments)).encode()).hexdigest()[:ID_LENGTH]
