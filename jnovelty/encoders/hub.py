"""Find a checkpoint's files, in a folder or on the Hugging Face hub.

What is cached needs no network.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from jnovelty.core.errors import InputError
from jnovelty.core.notices import notify
from jnovelty.runtime import progress

TIMEOUT = 10  # seconds for the hub's first answer


class Folder:
    """The files of a checkpoint in a local folder."""

    revision: str | None = None  # the commit, for a checkpoint from the hub

    def __init__(self, path: Path) -> None:
        self.path = path

    def find(self, name: str) -> Path | None:
        """Return the path of a file, or None if the checkpoint lacks it."""
        path = self.path / name
        return path if path.is_file() else None

    def existing(self, name: str) -> Path:
        """Return the path of a file, or raise ValueError if the checkpoint lacks it."""
        path = self.find(name)
        if path is None:
            raise ValueError(
                f"it has no {name}. "
                "Save the model and its tokenizer with transformers' save_pretrained"
            )
        return path

    def json(self, name: str, default: Any = None) -> Any:
        """Return the contents of a JSON file. With no default, the file must be there."""
        path = self.existing(name) if default is None else self.find(name)
        if path is None:
            return default
        return json.loads(path.read_bytes())


class Repository(Folder):
    """The files of a checkpoint on the hub, named as `name` or `name@revision`.

    Each file is fetched when it is first asked for, and all are of one commit.
    """

    def __init__(self, source: str) -> None:
        _turn_off_telemetry()
        self._source = source
        self._name, _, requested_revision = source.partition("@")
        self.revision = requested_revision or None
        super().__init__(self.existing("config.json").parent)
        self.revision = self.path.name  # the cache names a snapshot's folder after its commit

    def find(self, name: str) -> Path | None:
        """Return the path of a file, or None if it is missing or the hub is out of reach."""
        try:
            return self._cached_or_downloaded(name)
        except InputError:
            raise
        except Exception as error:  # the hub client passes on those of its HTTP library
            if name != "config.json" and _status(error) == HTTPStatus.NOT_FOUND:
                return None
            raise self._failure(error) from None

    def existing(self, name: str) -> Path:
        """Return the path of a file, or raise an error that says why it cannot be had."""
        path = self.find(name)
        if path is not None:
            return path
        if self._connection_error:
            raise self._failure(self._connection_error)
        return super().existing(name)

    def _cached_or_downloaded(self, name: str) -> Path | None:
        import huggingface_hub as hub

        cached = hub.try_to_load_from_cache(self._name, name, revision=self.revision)
        if isinstance(cached, str):
            return Path(cached)
        if cached is not None:  # the cache knows that the file does not exist
            return None
        if self._connection_error:
            self._note_offline(name)
            return None
        options: dict[str, Any] = {"revision": self.revision, "tqdm_class": progress.Bar}
        return Path(hub.hf_hub_download(self._name, name, **options))

    @cached_property
    def _connection_error(self) -> Exception | None:
        """Return the error that keeps us from the repository, or None if the hub answers.

        This is one short request, since the client would go on trying for many minutes.
        """
        import huggingface_hub as hub

        url = hub.hf_hub_url(self._name, "config.json", revision=self.revision)
        try:
            hub.get_hf_file_metadata(url, timeout=TIMEOUT)
        except Exception as error:
            return error
        return None

    def _note_offline(self, name: str) -> None:
        """Warn if the file that could not be fetched is the one that gives the pooling."""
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
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return InputError(
                f"{failed}: the Hugging Face hub has had too many requests from this address or "
                "account (429). Wait a few minutes, or log in with `hf auth login`"
            )
        if status and status >= HTTPStatus.INTERNAL_SERVER_ERROR:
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
    """Return the files of the folder of this name if there is one, or else those on the hub."""
    local = Path(source).expanduser()
    return Folder(local) if local.is_dir() else Repository(source)


@contextmanager
def explaining(source: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading a checkpoint into an InputError that names it."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, SafetensorError) as error:
        raise InputError(f"encoder {source}: {error}") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"encoder {source}: one of its JSON files is malformed ({error!r})"
        ) from None
