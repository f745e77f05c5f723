"""The `data:` section of a spec: where the responses are, and how to read them."""

import codecs
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    model_validator,
)

from multiverse.spec.schema.background import BackgroundDefinitions
from multiverse.spec.schema.base import (
    SpecModel,
    StringList,
    TableSource,
    TableSourceList,
    check_not_empty,
    serialize_table_source,
    validate_table_source,
)
from multiverse.spec.schema.simulation import SimulateSpec


def _normalize_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError, ValueError:
        raise ValueError(f"unknown encoding '{name}'. The usual ones are utf-8, cp1252 and utf-16") from None
    return codecs.lookup(name).name


def _parse_delimiter(delimiter: str) -> str:
    delimiter = {"tab": "\t", "\\t": "\t"}.get(delimiter, delimiter)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise ValueError("expected one character, such as ';', or the word tab")
    return delimiter


MIN_GROUP_SIZE = 30
MIN_REPORTED_SIZE = 10


class FileFormatSpec(SpecModel):
    """The read settings that cannot always be detected from a file."""

    encoding: Annotated[str, AfterValidator(_normalize_encoding)] | None = None
    """The text encoding, where it is not UTF-8 and the file does not state it."""
    delimiter: Annotated[str, AfterValidator(_parse_delimiter)] | None = None
    """The field delimiter of a text file, if it cannot be detected from the header."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, if it cannot be detected from the numbers."""
    table: str | None = None
    """The sheet of a workbook, or the data frame of an R file, where there are several."""
    control: Annotated[str, BeforeValidator(validate_table_source)] | None = None
    """The SPSS control file of fixed-width text, or the format catalog of a SAS file."""


class ItemFile(FileFormatSpec):
    """An item table with its own read settings."""

    file: TableSource
    """The item table."""


class ParameterWorkbook(SpecModel):
    """A workbook of TIMSS or PIRLS item parameters, as the IEA publishes it."""

    file: str
    """The workbook."""
    sheet: str | None = None
    """The sheet to read, if not all."""
    mode_shift: float | None = None
    """What is added to the location of a paper item, for a digital form that the workbook does not list."""

    @model_validator(mode="before")
    @classmethod
    def _expand_path_shorthand(cls, value: Any) -> Any:
        return {"file": str(value)} if isinstance(value, str | Path) else value


class ItemColumns(SpecModel):
    """The items as a pattern, where there is no item table."""

    columns: StringList
    """Names or patterns of the response columns, such as `R*`."""


def _validate_item_source(value: Any) -> Any:
    if isinstance(value, ItemFile) or (isinstance(value, Mapping) and "file" in value):
        return ItemFile.model_validate(value)
    if isinstance(value, Mapping | ItemColumns):
        return ItemColumns.model_validate(value)
    return validate_table_source(value)


def _serialize_item_source(items: Any) -> Any:
    return items.model_dump(mode="json") if isinstance(items, SpecModel) else serialize_table_source(items)


ItemSource = Annotated[
    ItemColumns | ItemFile | Any,
    PlainValidator(_validate_item_source, json_schema_input_type=str | ItemColumns | ItemFile),
    PlainSerializer(_serialize_item_source, when_used="json"),
]


class Codes(SpecModel):
    """The values that stand for a missing response."""

    omitted: StringList = ()
    """Seen and left unanswered."""
    not_reached: StringList = ()
    """Never seen, because time ran out."""
    not_administered: StringList = ()
    """Not in the student's booklet."""
    invalid: StringList = ()
    """Answered in a way that cannot be scored, such as two boxes ticked. It counts as wrong."""


class JoinSpec(FileFormatSpec):
    """A second table, which gives each student the columns that the responses lack."""

    file: TableSourceList
    """A path, a list of paths, or a pattern."""
    keys: StringList = ()
    """The columns that identify a student in both tables. A preset knows its own."""


class LongSpec(SpecModel):
    """A layout with one row for each student and item."""

    student: Annotated[StringList, AfterValidator(check_not_empty)]
    """The columns that identify a student within a country."""
    item: str
    """The column of item names."""
    response: str
    """The column of responses."""


def _validate_clusters(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return validate_table_source(value)
    return TypeAdapter(dict[str, StringList], config=SpecModel.model_config).validate_python(value)


def _serialize_clusters(clusters: Any) -> Any:
    return clusters if isinstance(clusters, Mapping) else serialize_table_source(clusters)


ClusterSource = Annotated[
    Any,
    PlainValidator(_validate_clusters, json_schema_input_type=str | dict[str, list[str | int]]),
    PlainSerializer(_serialize_clusters, when_used="json"),
]


class BookletSpec(SpecModel):
    """The order of the items, which shows what was not reached, and of their clusters."""

    order: TableSource | None = None
    """A table with the columns `booklet`, `item`, `position` and, optionally, `part`."""
    clusters: ClusterSource | None = None
    """Each booklet's clusters in order, or a table with `booklet`, `cluster` (or `item`) and `position`."""
    cluster: str = "cluster"
    """The column of the item table that holds each item's cluster."""
    column: str | None = None
    """The column that holds each student's booklet, where there are several."""
    first_omitted: bool = True
    """Whether the first of the unanswered items at the end stays omitted."""

    @model_validator(mode="after")
    def _check_order_source(self) -> Self:
        if self.order is None and self.clusters is None:
            raise ValueError("give `order` (of the items), `clusters` (of their clusters), or both")
        return self


def _check_time_template(template: str) -> str:
    if "{item}" not in template or template.strip() == "{item}":
        raise ValueError("expected a quoted column name template, such as '{item}_time'")
    return template


class ReplicateSpec(SpecModel):
    """A replicate design, from columns of replicate weights or from jackknife zones."""

    method: Literal["fay", "jk1", "jk2", "by-country"]
    """Fay's balanced repeated replication, the delete-one or the paired jackknife, or each country's own."""
    columns: StringList = ()
    """Names or patterns of the replicate weights."""
    factor: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """Fay's factor."""
    zone: str | None = None
    """The column of jackknife zones; for jk1, of the groups that are dropped in turn."""
    indicator: str | None = None
    """The column that is 1 where a zone's replicate doubles the weight, and 0 where it drops it."""
    full: bool = False
    """Whether each zone also has its mirror replicate."""
    method_column: str | None = None
    """For by-country: the column that holds JK1, JK2, BRR or FAY."""
    factor_column: str | None = None
    """For by-country: the column of Fay's factors, in place of `factor`."""
    count_column: str | None = None
    """For by-country: the column with the number of replicate weights that a country uses, if not all."""

    @model_validator(mode="after")
    def _check_method_keys(self) -> Self:
        has_zone_keys = (self.zone is not None, self.indicator is not None)
        has_jk2_keys = any(has_zone_keys) or self.full
        if self.method == "by-country" and (not self.columns or not self.method_column or has_jk2_keys):
            raise ValueError(
                "method by-country takes `columns`, `method_column` and, optionally, `factor_column` and "
                "`count_column`"
            )
        if self.method != "by-country" and (self.method_column or self.factor_column or self.count_column):
            raise ValueError("`method_column`, `factor_column` and `count_column` need method by-country")
        if self.method == "fay" and (not self.columns or has_jk2_keys):
            raise ValueError("method fay takes `columns` and, optionally, `factor`")
        if self.method == "jk1" and (bool(self.columns) == bool(self.zone) or self.indicator or self.full):
            raise ValueError("method jk1 takes either `zone` or `columns`")
        if self.method == "jk2" and (any(has_zone_keys) if self.columns else not all(has_zone_keys)):
            raise ValueError("method jk2 takes either `zone` and `indicator`, or `columns`")
        return self


DomainName = Literal[
    "reading", "mathematics", "science", "computer-literacy", "literacy", "numeracy", "problem-solving"
]


class CycleSpec(FileFormatSpec):
    """How to read one cycle. A key that a cycle leaves out comes from `data`."""

    folder: Annotated[str, BeforeValidator(validate_table_source)] = "."
    """The base directory of the other paths, itself relative to the spec."""
    responses: TableSourceList | None = None
    """The file with one row per student: a path, a list of paths, or a pattern such as `bsa*.sav`."""
    items: ItemSource | None = None
    """The item table, or `{columns: PATTERN}`."""
    country: str | None = None
    """The column of countries."""
    country_name: str | None = None
    """The name of the one country, where the table has no column of countries."""
    weight: str | None = None
    """The column of student weights."""
    school: str | None = None
    """The column of school ids, which need only be distinct within a country."""
    replicates: ReplicateSpec | None = None
    """The replicate design."""
    codes: Codes = Codes()
    """The values that stand for a missing response."""
    preset: Literal["pisa2000", "pisa2015", "timss", "pirls", "icils", "piaac"] | None = None
    """Fills in the keys that are left out, for an official file. pisa2000 is PISA from 2000 to 2012."""
    domain: DomainName | None = None
    """The domain whose items the preset takes."""
    link_modes: bool = False
    """Whether the TIMSS or PIRLS preset takes the paper and the digital form of an item as one item."""
    mode: Literal["paper", "computer"] | None = None
    """How the test was taken. A change between cycles gets a notice. Presets infer it."""
    labels: bool = True
    """Whether the file's value labels are used to score responses and to tell missing codes apart."""
    join: JoinSpec | None = None
    """A second table, such as PISA's student file with the weights."""
    long: LongSpec | None = None
    """The columns of a table that has one row for each student and item."""
    where: dict[str, StringList] = Field(default={})
    """Keeps the rows that have one of these values in each of these columns."""
    without: dict[str, StringList] = Field(default={})
    """Drops the rows that have one of these values in any of these columns."""
    booklets: BookletSpec | None = None
    """The order of the items or of their clusters, for not-reached responses and for positions."""
    adaptive: Annotated[bool | StringList, Field(union_mode="left_to_right")] | None = None
    """Whether students were routed to items by their responses, or the cycles in which they were."""
    student: StringList = ()
    """The column or columns that identify a student, for exported scores."""
    background: BackgroundDefinitions = Field(default={})
    """Background variables by name: a column, or one for each cycle. Presets define sex, escs and books."""
    times: Annotated[str, AfterValidator(_check_time_template)] | None = None
    """How the column of an item's response times is named, such as `{item}_time`."""
    time_unit: Literal["seconds", "milliseconds"] = "seconds"
    """The unit of the response times."""
    missing: dict[str, StringList] = Field(default={})
    """The values that mean unknown in background and time columns, by name or pattern of the column."""


class DataSpec(CycleSpec):
    """The data of a study: files, a built-in example, or a simulation."""

    needs_items: ClassVar[bool] = True

    cycles: dict[str, CycleSpec] | None = None
    """The cycles by name, earliest first."""
    cycle: str | None = None
    """The column of cycles, where one table holds them all."""
    cycle_order: StringList = ()
    """The values of that column, earliest first, where they are not numbers."""
    min_group_size: Annotated[int, Field(ge=1)] | None = None
    """No country or subgroup with fewer students gets results. By default 10, and for a country up to 30."""
    item_parameters: ParameterWorkbook | None = None
    """The IEA's workbook of item parameters, for `dif: fixed`. All cycles are on its metric."""
    example: Literal["pisa2006_reading"] | None = None
    """Data that come with the package."""
    simulate: SimulateSpec | None = None
    """Simulated data."""

    @model_validator(mode="after")
    def _check_data_source(self) -> Self:
        specified_keys = {key for key in self.model_fields_set if getattr(self, key) is not None}
        for source_key in specified_keys & {"example", "simulate"}:
            conflicting_keys = sorted(specified_keys - {source_key, "min_group_size"})
            if conflicting_keys:
                raise ValueError(
                    f"`{source_key}` supplies the data; remove `{'`, `'.join(conflicting_keys)}`"
                )
            return self
        if self.cycles is not None and self.cycle is not None:
            raise ValueError("give either `cycles` (a table for each) or `cycle` (a column), not both")
        if self.cycles == {}:
            raise ValueError("`cycles` is empty")
        if self.cycle_order and self.cycle is None:
            raise ValueError("`cycle_order` needs `cycle`, the column that holds the cycles")
        for name, cycle in self.resolve_cycles().items():
            _check_required_keys(cycle, f" for cycle {name}" if self.cycles else "", self.needs_items)
        return self

    def resolve_cycles(self) -> dict[str, CycleSpec]:
        """Return each cycle's spec, inheriting unset keys from `data`. Without `cycles`, the key is `all`."""
        inheritable_keys = self.model_fields_set & set(CycleSpec.model_fields)
        inherited = {key: getattr(self, key) for key in inheritable_keys}
        cycle_specs = {}
        for name, cycle in (self.cycles or {"all": CycleSpec()}).items():
            overrides = {key: getattr(cycle, key) for key in cycle.model_fields_set}
            cycle_specs[name] = CycleSpec.model_construct(**inherited | overrides)
        return cycle_specs


class OfficialDataSpec(DataSpec):
    """The data of a study of which only the official results are computed."""

    needs_items: ClassVar[bool] = False


def _check_required_keys(cycle: CycleSpec, message_suffix: str, needs_items: bool) -> None:
    # A preset supplies `items` and `country`, but does not override an explicit `country: null`.
    preset_keys = {"items", "country"} - (cycle.model_fields_set & {"country"}) if cycle.preset else set()
    optional_keys = preset_keys if needs_items else preset_keys | {"items"}
    required_keys = [key for key in ("responses", "items", "country") if key not in optional_keys]
    if cycle.country_name is not None:
        if cycle.country is not None or cycle.preset:
            raise ValueError(f"`country_name` excludes `country` and `preset`{message_suffix}")
        required_keys.remove("country")
    missing_keys = [key for key in required_keys if getattr(cycle, key) is None]
    if missing_keys:
        raise ValueError(f"`{'`, `'.join(missing_keys)}` must be given{message_suffix}")
    if cycle.preset is None and cycle.domain is not None:
        raise ValueError(f"`domain` needs a `preset`{message_suffix}")
    if cycle.link_modes and (cycle.preset not in ("timss", "pirls") or cycle.items is not None):
        raise ValueError(
            f"`link_modes` needs the preset timss or pirls, and no `items`{message_suffix}. In an item "
            "table, equal names link the forms"
        )
    if cycle.preset is None and cycle.join and not cycle.join.keys:
        raise ValueError(f"`join.keys` must be given{message_suffix}")
