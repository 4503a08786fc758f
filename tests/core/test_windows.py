"""Windows behaviour, simulated on any system."""

import os
import sys

from backstory.core.credentials import split_command_line
from backstory.core.files import write_atomic


def test_split_command_line_preserves_backslashes_only_on_windows():
    command = r'"C:\Program Files\vault.exe" read secrets\shop#1'
    expected = [r"C:\Program Files\vault.exe", "read", r"secrets\shop#1"]
    assert split_command_line(command, is_windows=True) == expected
    assert split_command_line(r"vault read my\ shop", is_windows=False) == ["vault", "read", "my shop"]


def test_write_atomic_retries_while_reader_has_file_open(tmp_path, monkeypatch):
    errors, replace = [PermissionError(), PermissionError()], os.replace

    def replace_after_errors(source, target):
        if errors:
            raise errors.pop()
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(os, "replace", replace_after_errors)
        write_atomic(tmp_path / "chunk", b"new")
    assert (tmp_path / "chunk").read_bytes() == b"new"
    assert not errors
