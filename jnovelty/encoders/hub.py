"""A checkpoint's files, in a folder or on the Hugging Face hub. What is cached needs no network."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from jnovelty import progress
from jnovelty.core.errors import InputError
from jnovelty.core.notices import notify

TIMEOUT = 10  # seconds for the hub's first answer


class Folder:
    revision: str | None = None

    def __init__(self, path: Path) -> None:
        self.path = path

    def find(self, name: str) -> Path | None:
        return self.path / name if (self.path / name).is_file() else None

    def existing(self, name: str) -> Path:
        if not (path := self.find(name)):
            raise ValueError(
                f"it has no {name}. "
                "Save the model and its tokenizer with transformers' save_pretrained"
            )
        return path

    def json(self, name: str, default: Any = None) -> Any:
        """With no default, the file must be there."""
        path = self.existing(name) if default is None else self.find(name)
        return json.loads(path.read_bytes()) if path else default


class Repository(Folder):
    """Each file is fetched when it is first asked for, and all are of one commit."""

    def __init__(self, source: str) -> None:
        self._source, (self._name, _, wanted) = source, source.partition("@")
        self.revision = wanted or None
        super().__init__(self.existing("config.json").parent)
        self.revision = self.path.name

    def find(self, name: str) -> Path | None:
        import huggingface_hub as hub

        try:
            cached = hub.try_to_load_from_cache(self._name, name, revision=self.revision)
            if cached is not None:  # or it is known not to exist
                return Path(cached) if isinstance(cached, str) else None
            if self._unreachable:
                self._note_offline(name)
                return None
            options = {"revision": self.revision, "tqdm_class": progress.Bar}
            return Path(hub.hf_hub_download(self._name, name, **options))  # type: ignore[call-overload]
        except InputError:
            raise
        except Exception as error:  # the hub client passes on those of its HTTP library
            if name != "config.json" and _status(error) == 404:
                return None
            raise self._failure(error) from None

    def existing(self, name: str) -> Path:
        if not (path := self.find(name)) and self._unreachable:
            raise self._failure(self._unreachable)
        return path or super().existing(name)

    @cached_property
    def _unreachable(self) -> Exception | None:
        """One short request, since the client would go on trying for many minutes."""
        import huggingface_hub as hub

        url = hub.hf_hub_url(self._name, "config.json", revision=self.revision)
        try:
            hub.get_hf_file_metadata(url, timeout=TIMEOUT)
        except Exception as error:
            return error
        return None

    def _note_offline(self, name: str) -> None:
        if name == "modules.json":
            notify(
                "offline",
                f"encoder {self._source}: the hub cannot be reached, so it is read as cached. If "
                "it is one of sentence-transformers, its pooling may be missing: run once online",
            )

    def _failure(self, error: Exception) -> InputError:
        from huggingface_hub.errors import GatedRepoError

        if isinstance(error, GatedRepoError):
            return InputError(
                f"encoder {self._source} is gated. Accept its terms on its page of the Hugging "
                "Face hub, and log in with `hf auth login`"
            )
        reason = str(error).strip().partition("\n")[0]
        return InputError(
            f"encoder {self._source} is not a folder, and could not be fetched from the Hugging "
            "Face hub. Check the name and the network, log in if it is private, or give a folder "
            f"that holds the encoder ({reason})"
        )


def _status(error: BaseException) -> int | None:
    responses = (getattr(own, "response", None) for own in (error, error.__cause__))
    return next((own.status_code for own in responses if own is not None), None)


def checkpoint_files(source: str) -> Folder:
    local = Path(source).expanduser()
    return Folder(local) if local.is_dir() else Repository(source)
