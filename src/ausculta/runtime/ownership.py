"""Records which command wrote an output, so that a command replaces only its own unedited files."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ausculta.core.errors import InputError
from ausculta.runtime.atomic_io import inherit_permissions, write_json
from ausculta.runtime.digest import compute_file_digest


@dataclass(frozen=True)
class OutputRecord:
    """The hidden file `.NAME.ausculta` next to `output`, which stores `command` and the SHA-256 of each file written.

    File names are relative to the directory of `output`, in POSIX form.
    """

    output: Path
    command: str

    @property
    def path(self) -> Path:
        """The path of the record file."""
        return self.output.with_name(f".{self.output.name}.ausculta")

    def read_checksums(self) -> dict[str, list[str]]:
        """Return the accepted checksums by file name, or {} if the record is absent, corrupt or another command's."""
        try:
            record = json.loads(self.path.read_bytes())
            checksums = {name: list(values) for name, values in record["sha256"].items()}
            return checksums if record["command"] == self.command else {}
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
            return {}

    def require_replaceable(self, names: Iterable[str]) -> None:
        """Raise `InputError` unless each named file is absent, empty, or exactly as this command wrote it."""
        checksums = self.read_checksums()
        for name in names:
            path = self.output.parent / name
            if not os.path.lexists(path) or (path.is_file() and not path.stat().st_size):
                continue
            if name not in checksums:
                cause = f"exists and is not a recorded output of `ausculta {self.command}`"
            elif not _matches_checksum(path, checksums[name]):
                cause = f"was modified after `ausculta {self.command}` wrote it"
            else:
                continue
            raise InputError(f"{path} {cause}, so it is not replaced. Choose another output path, or remove it.")

    def replace_files(self, staged_files: Mapping[str, Path]) -> None:
        """Move each staged file to its name, and delete this command's previous files that are not in `staged_files`.

        Raises `InputError`, before any change, if `require_replaceable` rejects a name.
        """
        self.require_replaceable(staged_files)
        directory, previous_checksums = self.output.parent, self.read_checksums()
        current_checksums = {name: [compute_file_digest(path)] for name, path in staged_files.items()}
        # Both versions are accepted while files move, so that a rerun works after a kill.
        self._write_checksums(
            {
                name: previous_checksums.get(name, []) + current_checksums.get(name, [])
                for name in previous_checksums | current_checksums
            }
        )
        # Stale files are found by listing, so that a recorded name cannot traverse out of the output's subdirectories.
        for subdirectory in {Path(name).parts[0] for name in previous_checksums if "/" in name} - {"..", os.sep}:
            for path in (directory / subdirectory).glob("*"):
                name = f"{subdirectory}/{path.name}"
                if (
                    name in previous_checksums
                    and name not in current_checksums
                    and _matches_checksum(path, previous_checksums[name])
                ):
                    path.unlink()
        for name, path in staged_files.items():
            inherit_permissions(path.replace(directory / name))
        self._write_checksums(current_checksums)

    def _write_checksums(self, checksums: Mapping[str, list[str]]) -> None:
        write_json(self.path, {"command": self.command, "sha256": checksums})


def _matches_checksum(path: Path, checksums: list[str]) -> bool:
    return path.is_file() and compute_file_digest(path) in checksums
