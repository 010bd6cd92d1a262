"""A checkpoint's files, in a folder or on the Hugging Face hub. What is cached needs no network."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

from jnovelty.core.errors import InputError
from jnovelty.core.notices import notify
from jnovelty.runtime import progress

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
        _turn_off_telemetry()
        self._source = source
        self._name, _, wanted = source.partition("@")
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
        """Return an error that tells the user why the download failed, and what to do."""
        from huggingface_hub.errors import GatedRepoError

        if isinstance(error, GatedRepoError):
            return InputError(
                f"encoder {self._source} is gated. Accept its terms on its page of the Hugging "
                "Face hub, and log in with `hf auth login`"
            )
        status = _status(error)
        failed = f"encoder {self._source} could not be fetched"
        if status == 429:
            return InputError(
                f"{failed}: the Hugging Face hub has had too many requests from this address or "
                "account (429). Wait a few minutes, or log in with `hf auth login`"
            )
        if status and status >= 500:
            return InputError(f"{failed}: the Hugging Face hub failed ({status}). Try again later")
        reason = str(error).strip().partition("\n")[0]
        return InputError(
            f"encoder {self._source} is not a folder, and could not be fetched from the Hugging "
            "Face hub. Check the name and the network, log in if it is private, or give a folder "
            f"that holds the encoder ({reason})"
        )


def _turn_off_telemetry() -> None:
    """Keep the hub client to the download, for the rest of this process.

    Otherwise it asks the hub for a list of tools to look for in the environment, names what it
    found and PyTorch's version in each request, and reports on its transfers.
    """
    from huggingface_hub import constants

    # Not by its variable: the client reads that at its import, which may have been long ago.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    os.environ["HF_XET_TELEMETRY_ENABLED"] = "0"  # for hf_xet, which fetches the large files


def _status(error: BaseException) -> int | None:
    """Return the HTTP status behind an error, if the hub answered."""
    for candidate in (error, error.__cause__):
        response = getattr(candidate, "response", None)
        if response is not None:
            return response.status_code
    return None


def checkpoint_files(source: str) -> Folder:
    local = Path(source).expanduser()
    return Folder(local) if local.is_dir() else Repository(source)
