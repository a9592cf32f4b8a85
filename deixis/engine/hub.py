"""Which pretrained models we use, and downloading their files. No torch."""

import difflib
import io
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import msgspec

from deixis.engine.errors import Cancelled, DeixisError, ModelError, is_out_of_memory
from deixis.engine.hub_cache import compute_fingerprint, is_intact, list_snapshots
from deixis.engine.notes import emit_note
from deixis.engine.progress import Progress, Report, silent

_FILES = ("config.json", "model.safetensors")
_WITH_TOKENIZER = (*_FILES, "tokenizer.json")
_ANY_MODEL = [
    "config.json",
    "model.json",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    "generation_config.json",
    "model*.safetensors*",
    "tokenizer*",
    "special_tokens*",
    "chat_template*",
]
_DIRECTORY_NAME = re.compile(
    r"(\w+[-_]|my)?runs?\d*"
    r"|(checkpoint|ckpt|model|out|output|result|experiment|exp|log|weight|save|dataset|download|document)s?\d*"
    r"|saved([-_]models)?|trained|training|work([-_]dirs?)?|data|tmp|temp|scratch|home|desktop"
)
"""Conventional names of output directories, which are not taken for owners on the hub."""
_FILE_NAME = re.compile(r"checkpoint-\d+|.*\.(safetensors|json|toml|pt|pth|bin|ckpt)|\.+")
_SHARD_INDEX = "model.safetensors.index.json"
_MAX_TIMEOUT_SECONDS = 86_400
_BUSY_STATUS_CODES = (429, 500, 502, 503, 504)
_fallback_snapshots: dict[str, Path] = {}
"""By model name, the other revision that is in use as the pinned one could not be downloaded."""


class _NotFoundError(ModelError):
    """The hub does not have the model, the revision or the file."""


class _ShardIndex(msgspec.Struct):
    weight_map: dict[str, str]


@dataclass(frozen=True)
class Pretrained:
    """A model on the Hugging Face hub, and the files of it that we read. None of them can run code."""

    name: str
    purpose: str
    files: tuple[str, ...]
    revision: str = ""
    """The pinned commit. Without one, any revision is accepted."""
    fingerprint: str = ""
    """`compute_fingerprint` of that commit. Another revision with the same fingerprint is as good."""

    def local(self, report: Report = silent) -> Path | None:
        """Return the directory of the pinned files, if all of them are downloaded and undamaged."""
        snapshots = (snapshot for snapshot in list_snapshots(self.name) if self._is_pinned(snapshot))
        return next((snapshot for snapshot in snapshots if self._is_complete(snapshot, report)), None)

    def fetch(self, report: Report) -> Path:
        """Return the model's directory, downloading what is missing or damaged. Otherwise the network is not used."""
        if snapshot := self.local(report) or _fallback_snapshots.get(self.name):
            return snapshot
        try:
            return self._download(report)
        except ModelError:
            snapshot = next((path for path in list_snapshots(self.name) if self._is_complete(path, report)), None)
            if snapshot is None:
                raise
        emit_note(
            f"Revision {self.revision[:7]} of {self.name} could not be downloaded, so the cached revision "
            f"{snapshot.name[:7]} is used. Results may differ."
        )
        return _fallback_snapshots.setdefault(self.name, snapshot)

    def _download(self, report: Report) -> Path:
        try:
            with _explain_download_errors(self.name, self.purpose):
                return _download_files(self.name, self.revision or "main", self.files, report)
        except _NotFoundError:
            if not self.revision:
                raise
        # A mirror may have only the main branch, and an owner may have rewritten the history.
        with _explain_download_errors(self.name, self.purpose):
            snapshot = _download_files(self.name, "main", self.files, report)
        if not self._is_pinned(snapshot):
            raise ModelError(f"The hub no longer has revision {self.revision} of {self.name}.")
        return snapshot

    def _is_pinned(self, snapshot: Path) -> bool:
        return self.revision in ("", snapshot.name) or compute_fingerprint(snapshot, self.files) == self.fingerprint

    def _is_complete(self, snapshot: Path, report: Report) -> bool:
        return all(is_intact(snapshot / file_name, report) for file_name in self.files)


DETECTOR = Pretrained(
    "google/owlvit-base-patch32",
    "finds objects",
    (*_FILES, "vocab.json", "merges.txt"),
    revision="cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    fingerprint="30e50ede72303173",
)
SEGMENTER = Pretrained(
    "facebook/sam2.1-hiera-tiny",
    "outlines objects",
    _FILES,
    revision="de431c4043854a71d8101e17995dfe596bf101a5",
    fingerprint="5476724a968cb0e8",
)
SIGLIP = Pretrained(
    "google/siglip-base-patch16-224",
    "matches words to objects",
    _WITH_TOKENIZER,
    revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    fingerprint="71daf5ee4b67a2d7",
)
SMOLVLM = Pretrained(
    "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
    "answers questions",
    _WITH_TOKENIZER,
    revision="9cda5c165b28c68a52e9bb542d2b89f0f6963709",
    fingerprint="a54ced24623ce1ca",
)
MINILM = Pretrained(
    "sentence-transformers/all-MiniLM-L6-v2",
    "reads sentences",
    _WITH_TOKENIZER,
    revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    fingerprint="7647b275bf2d12f7",
)
ALL = (DETECTOR, SEGMENTER, SIGLIP, SMOLVLM, MINILM)


def fetch_all(report: Report) -> None:
    for model in ALL:
        model.fetch(report)


def weight_files(folder: Path) -> list[Path]:
    """A model's one file of weights, or its shards."""
    return sorted(folder.glob("model*.safetensors"))


def text_model(name: str, report: Report) -> Path:
    """The folder of a BERT, which may be named by that folder."""
    if Path(name).is_dir():
        return Path(name)
    if "/" in name:  # The first BERTs have no owner.
        _check_hub_name(name)
    return (MINILM if name == MINILM.name else Pretrained(name, MINILM.purpose, _WITH_TOKENIZER)).fetch(report)


def whole_model(name: str, purpose: str, report: Report) -> Path:
    """The folder of a model that a user named, whatever files its weights and tokenizer are in."""
    _check_hub_name(name)
    for snapshot in list_snapshots(name):
        if _is_complete_model(snapshot, report):
            return snapshot
    report(Progress(f"Downloading {name}"))
    with _explain_download_errors(name, purpose):
        revision, file_names = _list_model_files(name)
        if not any(file_name.endswith(".safetensors") for file_name in file_names):
            raise ModelError(f"{name} has no weights in safetensors files, which are the only kind that Deixis reads.")
        return _download_files(name, revision, file_names, report)


def is_hub_name(model: str) -> bool:
    """Return whether `model` is `owner/name` and not plausibly a mistyped path, which must not be sent anywhere."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*/[\w.-]+", model):
        return False
    owner, name = model.lower().split("/")
    if _DIRECTORY_NAME.fullmatch(owner) or _FILE_NAME.fullmatch(name):
        return False
    local_paths = {path.name.lower(): path for path in Path().glob("*")}
    if owner in local_paths:
        return False
    # A typo in the directory's name: a similar directory holds a model of that name.
    similar_names = difflib.get_close_matches(owner, local_paths)
    return not any((local_paths[similar] / Path(model).name / "model.json").exists() for similar in similar_names)


def _check_hub_name(name: str) -> None:
    if not is_hub_name(name):
        raise ModelError(f"There is no model directory '{name}', and it is not taken for owner/name on the hub.")


def _is_complete_model(snapshot: Path, report: Report) -> bool:
    """Return whether `snapshot` has a configuration, all the weights and, unless it is our checkpoint, a tokenizer."""
    file_names = {path.name for path in snapshot.iterdir() if _is_model_file(path.name)}
    has_tokenizer = not file_names.isdisjoint({"tokenizer.json", "tokenizer.model", "vocab.json"})
    if not ("model.json" in file_names or ("config.json" in file_names and has_tokenizer)):
        return False
    weight_names = {"model.safetensors"}
    with suppress(OSError, ValueError):
        weight_names = set(
            msgspec.json.decode((snapshot / _SHARD_INDEX).read_bytes(), type=_ShardIndex).weight_map.values()
        )
    return weight_names <= file_names and all(is_intact(snapshot / file_name, report) for file_name in file_names)


def _is_model_file(file_name: str) -> bool:
    return "/" not in file_name and any(fnmatch(file_name, pattern) for pattern in _ANY_MODEL)


def _list_model_files(name: str) -> tuple[str, list[str]]:
    """Return the commit of the model's main branch, and the files to download.

    Weights are last, so that an interrupted download is never taken for complete.
    """
    from huggingface_hub import constants
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff

    response = http_backoff(  # `model_info` does not retry when the hub is busy.
        "GET",
        f"{constants.ENDPOINT}/api/models/{name}",
        headers=build_hf_headers(),
        timeout=constants.DEFAULT_REQUEST_TIMEOUT,
        retry_on_exceptions=(),
        retry_on_status_codes=_BUSY_STATUS_CODES,
    )
    hf_raise_for_status(response)
    model_info = response.json()
    file_names = [sibling["rfilename"] for sibling in model_info["siblings"] if _is_model_file(sibling["rfilename"])]
    return model_info["sha"], sorted(file_names, key=lambda file_name: file_name.endswith(".safetensors"))


def _download_files(name: str, revision: str, file_names: Sequence[str], report: Report) -> Path:
    """Download the files that are missing or damaged, and return their directory."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError

    label = f"Downloading {name}"
    report(Progress(label))
    # Some mirrors recommend a timeout of decades, which overflows in the HTTP client.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    # Without a network a download retries for half a minute, and this fails at once. Any response is left to the
    # download, which retries a busy hub.
    with suppress(HfHubHTTPError):
        get_hf_file_metadata(hf_hub_url(name, file_names[0], revision=revision), timeout=constants.HF_HUB_ETAG_TIMEOUT)
    bar_class = _make_bar_class(label, report)
    for file_name in file_names:
        path = Path(hf_hub_download(name, file_name, revision=revision, tqdm_class=bar_class))
        revision = path.parent.name  # A branch may move between two files.
        if not is_intact(path, report):
            emit_note(f"{file_name} of {name} is damaged, so it is downloaded again.")
            hf_hub_download(name, file_name, revision=revision, tqdm_class=bar_class, force_download=True)
            if not is_intact(path, report):
                raise ModelError(f"{file_name} of {name} does not match its checksum after downloading. Try again.")
    return path.parent


@contextmanager
def _explain_download_errors(name: str, purpose: str) -> Iterator[None]:
    """Turn a failed download into one message, and keep the library from logging each retry."""
    from huggingface_hub.utils import logging as hub_logging

    logger = hub_logging.get_logger()
    original_level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    except Cancelled, DeixisError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise _make_download_error(name, purpose, error) from error
    finally:
        logger.setLevel(original_level)


def _make_download_error(name: str, purpose: str, error: BaseException) -> ModelError:
    from huggingface_hub import constants, errors

    while isinstance(error, errors.LocalEntryNotFoundError | ValueError) and error.__cause__:
        error = error.__cause__
    status_code = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    is_damaged = any(
        path.exists() and not is_intact(path, silent)
        for snapshot in list_snapshots(name)
        for path in snapshot.iterdir()
        if _is_model_file(path.name)
    )
    state = "is damaged" if is_damaged else "is not on this computer"
    prefix = f"The model that {purpose}, {name}, {state} and could not be downloaded from {constants.ENDPOINT}"
    if isinstance(error, errors.GatedRepoError):
        return ModelError(f"{prefix}: it is gated. Accept its terms on its page, and log in with 'hf auth login'.")
    if isinstance(error, errors.RevisionNotFoundError | errors.RemoteEntryNotFoundError):
        return _NotFoundError(f"{prefix}: it has no file {error.response.url.path.rpartition('/')[2]}.")
    if status_code in (401, 403, 404):
        return _NotFoundError(
            f"{prefix}: there is no such model, or it is private (HTTP {status_code}). "
            "Check the name, or log in with 'hf auth login'."
        )
    if status_code == 429:
        return ModelError(f"{prefix}: too many requests (HTTP 429). Try again later, or log in with 'hf auth login'.")
    if status_code:
        return ModelError(f"{prefix}: the hub is unavailable (HTTP {status_code}). Try again later.")
    if isinstance(error, errors.OfflineModeIsEnabled):
        return ModelError(f"{prefix}: offline mode is on. Unset HF_HUB_OFFLINE.")
    if isinstance(error, OSError) and error.errno:
        return ModelError(f"{prefix} to {constants.HF_HUB_CACHE} (see HF_HOME): {os.strerror(error.errno)}.")
    if isinstance(error, errors.HTTPError):
        return ModelError(f"{prefix}: check the connection ({type(error).__name__}).")
    return ModelError(f"{prefix} ({type(error).__name__}: {error}).")


def _make_bar_class(label: str, report: Report) -> Any:
    """A progress bar class that draws nothing and reports megabytes to us."""
    from tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO())

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            report(Progress(f"{label} (MB)", int(self.n / 1e6), int((self.total or 0) / 1e6)))

    return Bar
