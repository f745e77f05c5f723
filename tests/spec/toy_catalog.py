"""A small catalog and grid rules with the structure of the real ones, so that these tests need no data."""

from dataclasses import dataclass, make_dataclass
from typing import Annotated, Literal

from annotated_types import Interval

from multiverse.errors import SpecError
from multiverse.spec.grid.builder import build_grid
from multiverse.spec.loading import load_spec
from multiverse.spec.options import Choice, Option, PerValueShorthand, SelectionOption

DATA_SECTION = "data: {example: pisa2006_reading}\n"


def define_option(name, *fields, base=Option):
    namespace = {"name": name, "__doc__": f"The option {name}."}
    return make_dataclass("ToyOption", fields, bases=(base,), namespace=namespace, frozen=True)


POWER = ("power", Annotated[float, Interval(gt=0, le=2), "The power of the loss."], 2.0)
FORM = ("form", Annotated[Literal["difficulties", "intercepts"], "What is linked."], "difficulties")
CUTOFF = ("cutoff", Annotated[float, Interval(gt=0, lt=1), "The largest RMSD."], 0.12)
JOINT = ("joint", Annotated[bool, "All at once."], False)
COUNTRIES = ("countries", Annotated[tuple[str, ...], "Who."])
TwoPL = define_option("2pl")
Without = define_option("without", base=SelectionOption)
OPTION_TYPES = {
    "irf": (TwoPL, define_option("1pl"), define_option("3pl")),
    "omitted": (define_option("wrong"), define_option("ignored")),
    "dif": (define_option("ignore"), define_option("partial", CUTOFF), define_option("separate")),
    "linking": (
        define_option("mean-mean"),
        define_option("haberman", POWER, FORM),
        define_option("haebara", POWER),
    ),
    "trend": (define_option("original", JOINT), define_option("concurrent")),
    "item_set": (
        define_option("all"),
        define_option("where", base=SelectionOption),
        Without,
        define_option("each_without", base=PerValueShorthand),
    ),
    "calibrate_on": (define_option("all"), define_option("countries", COUNTRIES)),
}
TOY_CATALOG = {
    name: Choice(name, f"The choice {name}.", option_types) for name, option_types in OPTION_TYPES.items()
}


@dataclass(frozen=True)
class ToyRules:
    """The rules for one cycle of three units. `incompatible_names` lists combinations of option names."""

    has_multiple_choice: bool = True
    has_omissions: bool = True
    incompatible_names: tuple[tuple[str, ...], ...] = ()

    def expand_option(self, option):
        if not isinstance(option, PerValueShorthand):
            return (option,)
        if option.column != "unit":
            raise SpecError(f"the item table has no column '{option.column}'.")
        return tuple(Without((("unit", (unit,)),)) for unit in ("A", "B", "C"))

    def get_effective_option(self, option):
        return TwoPL() if option.name == "3pl" and not self.has_multiple_choice else option

    def find_incompatibility(self, cell):
        names = {option.name for option in cell.values()}
        for combination in self.incompatible_names:
            if names >= set(combination):
                return f"{' and '.join(combination)} conflict"
        return None

    def find_inactive_choices(self, cell):
        reasons = {"trend": "there is one cycle"}
        if cell["dif"].name != "separate":
            reasons["linking"] = "nothing is linked"
        if not self.has_omissions:
            reasons["omitted"] = "no response is omitted"
        return reasons


def load_toy_spec(directory, text, data_section=DATA_SECTION):
    path = directory / "study.yaml"
    path.write_text(data_section + text, encoding="utf-8")
    return load_spec(path, TOY_CATALOG)


def build_toy_grid(choices, rules=None, *, sample=None, smoke=False, universe=None, **spec_keys):
    spec = load_spec({"data": {"example": "pisa2006_reading"}, "choices": choices, **spec_keys}, TOY_CATALOG)
    return build_grid(
        spec, TOY_CATALOG, rules or ToyRules(), sample=sample, smoke=smoke, universe_id_prefix=universe
    )
