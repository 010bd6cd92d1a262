"""Settings: their valid ranges here, their defaults in the `default` preset."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from jnovelty.core.errors import InputError

STRATEGIES = ("instant", "sampled", "finetune", "retrain")
CLEANING_STEPS = ("html", "email")  # take the visible text, and set the filler aside
LAYERS_RULE = "give a number of layers, a share as 50%, or 'all'"
USUAL_TOKENS = 256  # for an encoder that states no limit of its own
CHECKPOINT_SETTINGS = ("max_tokens", "pooling", "prefix")  # null leaves these to the checkpoint

ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):  # YAML's `yes` would pass for 1
        raise ValueError("should be a number")
    return value


Whole = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0)]
Count = Annotated[Whole, Field(ge=1)]
Amount = Annotated[float, BeforeValidator(_not_boolean), Field(ge=0)]
Positive = Annotated[Amount, Field(gt=0)]
Share = Annotated[Amount, Field(lt=1)]
Name = Annotated[str, Field(min_length=1)]
Objective: TypeAlias = Literal["plain", "prototype", "sigmoid", "placeholder", "fewshot", "odist"]
Precision: TypeAlias = Literal["auto", "float32", "bfloat16"]
Percentage = Annotated[str, Field(pattern=r"^(100|[1-9][0-9]?)%$")]
TuneLayers: TypeAlias = Whole | Literal["all"] | Percentage


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Schedule(_Section):
    """The length, the batches and the weight decay of a training."""

    epochs: Count
    min_steps: Whole
    batch_size: Count
    weight_decay: Amount


class HeadConfig(Schedule):
    """The settings for training the head alone."""

    learning_rate: Positive


class TuningConfig(Schedule):
    """The settings for fine-tuning the encoder."""

    patience: Whole
    learning_rate: Positive | None
    head_learning_rate: Positive | None
    dropout: Share
    objective: Objective
    blend: Annotated[Positive, Field(le=1)]
    cache_mb: Whole
    pass_tokens: Count
    recompute: bool

    @property
    def has_prototypes(self) -> bool:
        """Whether the head is one prototype a class."""
        return self.objective == "prototype"


class TableConfig(Schedule):
    """The settings for training a static encoder's table."""

    width: Count
    learning_rate: Positive
    label_share: Amount


class DetectorConfig(_Section):
    """The settings of the built-in detectors."""

    kernel_gamma: Positive
    kernel_ridge: Positive
    kernel_token_share: Amount
    kernel_characters: bool
    ngrams: bool
    ngram_ridge: Positive
    ngram_embedding_share: Amount
    neighbours: Count
    shrinkage: Annotated[Positive, Field(le=1)]
    doc_epochs: Whole
    zeroshot_candidates: Whole
    zeroshot_cosine: Share


class ShiftConfig(_Section):
    """The settings for the shifted texts that ODIST learns from."""

    kind: Literal["fill", "delete", "reorder"]
    per_text: Annotated[Count, Field(le=100)]
    filler: Name
    judge: Name | None


class Config(_Section):
    """All the settings of a model."""

    encoder: Name
    network: Name  # one of the table in `encoders.kinds`
    prompt: Annotated[str, Field(pattern=r"\{\}")]
    max_tokens: Annotated[Whole, Field(ge=3)] | None
    max_windows: Annotated[Count, Field(le=1_000)]
    prefix: str | None
    text_columns: tuple[Name, ...]
    keep_columns: tuple[Name, ...]
    clean: tuple[Literal["html", "email"], ...]
    mend_typos: bool
    out_of_scope: tuple[Name, ...]
    pooling: Literal["mean", "cls", "max"] | None
    precision: Precision
    tune_layers: TuneLayers
    methods: Annotated[tuple[str, ...], Field(min_length=1)]
    holdout: Share
    seed: Annotated[Whole, Field(lt=2**32)]
    head: HeadConfig
    tuning: TuningConfig
    table: TableConfig
    detectors: DetectorConfig
    shifts: ShiftConfig

    @property
    def left_to_checkpoint(self) -> tuple[str, ...]:
        """Name the settings that the encoder's checkpoint is to fill in."""
        return tuple(name for name in CHECKPOINT_SETTINGS if getattr(self, name) is None)

    @property
    def detector_settings(self) -> dict[str, Any]:
        """Return the settings that can change a detector, and not the weights."""
        return self.model_dump(include={"detectors", "shifts"})

    @property
    def training_settings(self) -> dict[str, Any]:
        """Return the settings that can change the trained weights."""
        without_effect: dict[str, Any] = {"methods": True, "detectors": True, "keep_columns": True}
        settings = self.model_dump(exclude=without_effect | {"tuning": {"cache_mb", "recompute"}})
        if self.tuning.objective != "odist":
            del settings["shifts"]
        return settings | {"ngrams": self.detectors.ngrams}  # they decide which texts are copies


def _folder() -> Path:
    """Return the folder of the presets."""
    package = Path(__file__).parents[1]
    # A wheel carries the folder inside the package; a checkout has it beside.
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def presets() -> dict[str, Path]:
    """Return each preset's file by its name."""
    return {path.stem: path for path in sorted(_folder().glob("*.yaml"))}


def task_setting(name: str) -> dict[str, Any]:
    """Return the class and row counts of one of the NoveltyTask paper's settings."""
    return read_settings(str(_folder() / "novelty-task" / f"{name}.yaml"))


def load_config(source: ConfigSource = "default", **overrides: object) -> Config:
    """Lay a preset, file or mapping over the defaults, and then the overrides that are not None."""
    given = {key: value for key, value in overrides.items() if value is not None}
    asked = merged(read_settings(source), given)
    try:
        config = Config.model_validate(merged(read_settings("default"), asked))
    except ValidationError as error:
        name = "config" if isinstance(source, Mapping) else f"config {os.fspath(source)}"
        raise InputError(f"{name}: {_explain(error)}") from None
    if not config.detectors.doc_epochs and config.tuning.objective != "sigmoid":
        raise InputError(
            "with detectors.doc_epochs at 0, doc reads the head's sigmoids. "
            "Set tuning.objective to sigmoid, or doc_epochs to 1 or more"
        )
    if config.detectors.ngrams and "clean" not in asked:  # a writer shows in the filler too
        return config.model_copy(update={"clean": ()})
    return config


def read_settings(source: ConfigSource) -> dict[str, Any]:
    """Return just the settings that a preset, a file or a mapping gives."""
    if isinstance(source, Mapping):
        return dict(source)
    name = os.fspath(source)
    path = presets().get(name, Path(name))
    if not path.is_file():
        raise InputError(f"config {name} is neither a file nor a preset ({', '.join(presets())})")
    try:
        values = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise InputError(f"config {name} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"config {name} must hold lines of the form `key: value`")
    return values


def merged(settings: Mapping[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    """Lay settings over others. Within a section, only the keys that are given change."""
    result = dict(settings)
    for key, value in more.items():
        is_section = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = {**result[key], **value} if is_section else value
    return result


def flattened(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings by dotted names, as in `tuning.epochs`."""
    result: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            result |= {f"{key}.{name}": inner for name, inner in value.items()}
        else:
            result[key] = value
    return result


def nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `flattened`."""
    result: dict[str, Any] = {}
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        target = result.setdefault(section, {}) if section else result
        target[name] = value
    return result


def cleaning_steps(given: Sequence[str]) -> list[str] | None:
    """Turn the option for cleaning into a setting: None if it was not given, and [] for "none"."""
    if "none" in given and set(given) != {"none"}:
        raise InputError("cleaning is either none, or html, email or both")
    return [step for step in given if step != "none"] if given else None


def with_cleaning_as_meant(config: Config) -> Config:
    """Give a model of topics both steps of cleaning if it has either, unlike one of writers."""
    if not config.clean or config.detectors.ngrams:
        return config
    return config.model_copy(update={"clean": CLEANING_STEPS})


def with_optional_tuning_off(config: Config) -> Config:
    """Freeze an encoder that was to be tuned with prototypes, for data that cannot tune it.

    The presets with that objective are chosen for their accuracy, and not for the tuning itself.
    """
    return config.model_copy(update={"tune_layers": 0}) if config.tuning.has_prototypes else config


def _explain(error: ValidationError) -> str:
    """Word the first problem that pydantic found, with the key as a config file has it."""
    problem = error.errors()[0]
    top, *rest = map(str, problem["loc"])
    defaults = read_settings("default")
    if rest and isinstance(defaults.get(top), dict):
        key = f"{top}.{rest[0]}"
        siblings = defaults[top]
    else:
        key = top
        siblings = defaults
    if problem["type"] == "extra_forbidden":
        return f"unknown key {key!r}. The keys there are: {', '.join(siblings)}"
    rule = LAYERS_RULE if key == "tune_layers" else problem["msg"].lower()
    return f"{key} is {problem['input']!r}: {rule}"
