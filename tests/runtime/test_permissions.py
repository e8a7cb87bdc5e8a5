"""Owner-only files. The Windows branch runs against a mock of pywin32."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from ausculta import protect_corpus, withdraw_speaker
from ausculta.runtime import atomic_io
from ausculta.runtime.cache import Cache
from ausculta.runtime.temporary_directory import PrivateTemporaryDirectory
from tests.stored_releases import SOURCE_MANIFEST, copy_release

FILE_ALL_ACCESS, PROTECTED_DACL, UNPROTECTED_DACL = 0x1F01FF, 0x80000004, 0x20000004
OWNER_ONLY_FILE = (PROTECTED_DACL, [(0, FILE_ALL_ACCESS, "user")])
OWNER_ONLY_DIRECTORY = (PROTECTED_DACL, [(3, FILE_ALL_ACCESS, "user")])


class FakeAcl(list):
    def AddAccessAllowedAceEx(self, revision, flags, mask, sid):
        self.append((flags, mask, sid))


class FakeWindowsError(Exception):
    strerror = "Access is denied."


@pytest.fixture
def acl_calls(monkeypatch):
    """Mock pywin32, and record the file name, ACL and current file size of each call that sets an ACL."""
    calls = []

    def set_security(name, object_type, information, owner, group, dacl, sacl):
        calls.append(SimpleNamespace(name=Path(name).name, acl=(information, dacl), size=os.path.getsize(name)))

    security = SimpleNamespace(
        ACL=FakeAcl,
        ACL_REVISION=2,
        OBJECT_INHERIT_ACE=1,
        CONTAINER_INHERIT_ACE=2,
        DACL_SECURITY_INFORMATION=4,
        PROTECTED_DACL_SECURITY_INFORMATION=0x80000000,
        UNPROTECTED_DACL_SECURITY_INFORMATION=0x20000000,
        SE_FILE_OBJECT=1,
        TOKEN_QUERY=8,
        TokenUser=1,
        OpenProcessToken=lambda process, access: "token",
        GetTokenInformation=lambda token, kind: ("user", 0),
        SetNamedSecurityInfo=set_security,
        error=FakeWindowsError,
    )
    monkeypatch.setitem(sys.modules, "win32security", security)
    monkeypatch.setitem(sys.modules, "win32api", SimpleNamespace(GetCurrentProcess=lambda: -1))
    monkeypatch.setitem(sys.modules, "ntsecuritycon", SimpleNamespace(FILE_ALL_ACCESS=FILE_ALL_ACCESS))
    monkeypatch.setattr(atomic_io, "IS_WINDOWS", True)
    return calls


def find_acl(calls, prefix):
    return next(call.acl for call in calls if call.name.startswith(prefix))


def test_acl_is_set_before_content_is_written(acl_calls, tmp_path):
    atomic_io.write_private_file(tmp_path / "key.csv", "voice1", overwrite=False)
    assert [(call.acl, call.size) for call in acl_calls] == [(OWNER_ONLY_FILE, 0)]


def test_acl_failure_leaves_no_file(acl_calls, tmp_path):
    def deny_access(*_):
        raise FakeWindowsError

    sys.modules["win32security"].SetNamedSecurityInfo = deny_access
    with pytest.raises(OSError, match="Access is denied"):
        atomic_io.write_private_file(tmp_path / "key.csv", "voice1", overwrite=False)
    assert not list(tmp_path.iterdir())


def test_cache_and_temporary_directory_have_inheritable_acl(acl_calls, tmp_path):
    Cache.from_directory(tmp_path)
    PrivateTemporaryDirectory().close()
    assert [call.acl for call in acl_calls] == [OWNER_ONLY_DIRECTORY] * 2


def test_protect_restricts_key_and_staging_but_not_release(acl_calls, tmp_path):
    protect_corpus(SOURCE_MANIFEST, tmp_path / "release", key=tmp_path / "key.csv", method="gaussian", accept_leak=True)
    assert find_acl(acl_calls, ".key.csv.") == find_acl(acl_calls, "..key.csv.secret") == OWNER_ONLY_FILE
    assert find_acl(acl_calls, ".release.partial") == OWNER_ONLY_DIRECTORY
    assert find_acl(acl_calls, "release") == (UNPROTECTED_DACL, [])


def test_withdraw_keeps_the_key_restricted(acl_calls, tmp_path):
    release, key = copy_release(tmp_path)
    withdraw_speaker(release, "voice1", key=key, cache=tmp_path / "cache")
    assert find_acl(acl_calls, ".key.csv.") == OWNER_ONLY_FILE


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes")
def test_existing_directory_is_restricted_on_posix(tmp_path):
    tmp_path.chmod(0o755)
    atomic_io.create_private_directory(tmp_path)
    assert tmp_path.stat().st_mode & 0o777 == 0o700
