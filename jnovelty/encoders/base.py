"""What every kind of encoder does, and what it may declare that it can do."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Shaped
from scipy import sparse

from jnovelty.core.config import USUAL_TOKENS, Config, TuneLayers
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs, as_texts, text_ids
from jnovelty.core.rows import Embeddings, Encoded, Keys, Mask, Reading, untokenized
from jnovelty.encoders.bert import Weights

if TYPE_CHECKING:
    from jnovelty.encoders.static import StaticEncoder
    from jnovelty.encoders.text import TextEncoder
    from jnovelty.encoders.tokens import TokenEncoder


class Saved(NamedTuple):
    """An encoder as a model's folder stores it."""

    settings: dict[str, Any]  # for JSON
    # Each set is stored once, however many versions have it. The name "head" is the classifier's.
    weights: dict[str, Weights]
    tokenizer_json: str = ""


class Encoder(ABC):
    """Turns inputs into embeddings.

    A new kind sets `kind`, and writes `create`, `embed`, `save` and `load`. The rest has defaults
    for a frozen encoder that reads texts as they are. Callers ask an encoder what it can do through
    these members, and never test its class.
    """

    kind: ClassVar[str]  # its name in a saved model
    takes: ClassVar[str] = "texts"  # or "vectors" or "images"
    offers: ClassVar[tuple[str, ...]] = ("texts",)  # what `feature` gives, and what detectors need
    loads_checkpoint: ClassVar[bool] = False  # whether it reads the config's `encoder`
    # Whether it cleans, mends and tokenizes texts, by the config's settings for that.
    tokenizes: ClassVar[bool] = False
    can_tune: ClassVar[bool] = False  # whether `tunable` gives layers to fine-tune
    # Whether all its weights are trained on a model's first rows, and cannot be trained again.
    trains_once: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def create(cls, config: Config, inputs: Inputs) -> Self:
        """Make the encoder of a new model that will be trained on these inputs."""

    @abstractmethod
    def embed(self, reading: Reading) -> Embeddings:
        """Return a float32 vector for each row, which does not depend on the other rows.

        Any scale will do. Give unit vectors where only their direction has a meaning.
        """

    @abstractmethod
    def save(self) -> Saved:
        """Return all that `load` needs, so that a saved model works offline."""

    @classmethod
    @abstractmethod
    def load(cls, saved: Saved, config: Config) -> Self:
        """Make the encoder that gave `saved`."""

    @classmethod
    def can_load(cls, settings: dict[str, Any]) -> bool:
        """Tell whether this release knows all that some saved settings name."""
        return True

    def restarted(self, config: Config) -> Self:
        """Return the encoder as `create` made it, but for another config of the same checkpoint."""
        return self.load(self.save(), config)

    def accept(self, given: Any, source: str, numbers: Sequence[int] | None = None) -> Inputs:
        """Check what a user gave. `source` and `numbers` are what a message calls the rows."""
        return as_texts(given, source)

    def read(self, inputs: Inputs) -> Reading:
        """Prepare accepted inputs for `embed`, and give each its identity."""
        blank = np.array([not text.strip() for text in inputs], bool)
        return untokenized(inputs, texts=inputs, ids=text_ids(inputs), blank=blank)

    def encode(self, inputs: Inputs) -> Encoded:
        """Read and embed accepted inputs."""
        reading = self.read(inputs)
        return reading.with_embeddings(self.embed(reading))

    def refreshed(self, given: Encoded) -> Encoded:
        """Bring embeddings from before some feedback up to date, if any feedback changes it."""
        return given

    def facts(self, config: Config) -> dict[str, Any]:
        """Return its entries in `Model.info`."""
        return {
            "encoder": {"name": self.kind, "max_tokens": None, "mends_typos": False, "tuned": []}
        }

    # Reading

    @property
    def most_tokens(self) -> int | None:
        """The length at which it cuts a text, if there is one."""
        return None

    def foreign(self, reading: Reading) -> Mask:
        """Tell which texts are mostly unknown to it."""
        return np.zeros(len(reading), bool)

    def feature(self, name: str, reading: Reading) -> Any:
        """Return one of the features that it `offers`, with a row for each input."""
        return reading.inputs

    def terms(self, reading: Reading) -> sparse.csr_array:
        """Return which terms each input has, which help to group texts. There may be no terms."""
        return sparse.csr_array((len(reading), 0))

    def learn_gate(self, texts: Inputs, labels: Shaped[np.ndarray, " rows"]) -> Self:
        """Return the encoder with a gate for these training texts, which sets filler aside."""
        return self

    @property
    def has_gate(self) -> bool:
        return False

    def requests_in(self, inputs: Inputs) -> Inputs:
        """Return each text without its markup and filler. This can cost as much as embedding."""
        return inputs

    def parts_of(self, text: str) -> list[tuple[str, bool]]:
        """Return each part of a message, and whether it is read."""
        return [(text, True)]

    def gate_scores(self, parts: Sequence[str]) -> Float[np.ndarray, " parts"]:
        """Return for each part about 1 if it is a request, and about -1 if it is filler."""
        return np.ones(len(parts))

    def read_requests(self, inputs: Inputs, requests: Inputs) -> Reading:
        """Do what `read` does, for inputs whose requests were found already."""
        return self.read(inputs)

    def learn_words(self, requests: Iterable[str]) -> Self:
        """Return the encoder with the words of these training texts, by which it mends typos."""
        return self

    def outdated(self, reading: Reading) -> Mask:
        """Tell which rows it would now read otherwise, having learned other words."""
        return np.zeros(len(reading), bool)

    def config_as_used(self, config: Config) -> Config:
        """Fill in the settings that the config leaves to the checkpoint."""
        usual = {"max_tokens": USUAL_TOKENS, "pooling": "mean", "prefix": ""}
        filled = {name: getattr(self, name, usual[name]) for name in config.left_to_checkpoint}
        if not self.tokenizes:
            filled["clean"] = ()
        return config.model_copy(update=filled)

    def knowing(self, copies: Keys, embeddings: Embeddings) -> "Encoder":
        """Return an encoder that may look these embeddings up, for work that meets texts often."""
        return self

    # Tuning, serving and exporting

    def tuned_weights(self) -> Weights:
        """Return the weights that fine-tuning has changed."""
        return {}

    @property
    def is_tuned(self) -> bool:
        """Whether it was fine-tuned on the labels of the model's rows."""
        return bool(self.tuned_weights())

    def check_tuning(self, tune_layers: TuneLayers) -> None:
        """Raise an InputError if so many of its layers cannot be tuned."""
        if tune_layers:
            self.tunable()

    def tunable(self) -> "TextEncoder":
        """Return itself as a network whose layers can be tuned, or raise an InputError."""
        if self.takes == "texts":
            raise InputError(f"an encoder of the kind {self.kind} has no layers to tune")
        raise InputError("the model was not trained on texts, so it has no encoder layers to tune")

    @property
    def static(self) -> "StaticEncoder | None":
        """Itself, if it is a table of one vector a token that learns from a model's rows."""
        return None

    def exportable(self) -> "TokenEncoder":
        """Return itself as a network that can be written as ONNX, or raise an InputError."""
        if self.takes == "texts":
            raise InputError(f"an encoder of the kind {self.kind} cannot be exported")
        raise InputError(f"a model of {self.takes} cannot be exported, only one of texts")

    def warm_up(self, done: Hashable = None) -> Hashable:
        """Compile all that `embed` can need, and return what those programs depend on.

        `done` is what an earlier call returned, so that the same work is not done again.
        """
        return None
