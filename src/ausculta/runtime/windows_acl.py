"""Access control lists on Windows, through pywin32."""

import errno
from pathlib import Path
from typing import Any


def set_owner_only_acl(path: Path) -> None:
    """Replace the DACL of `path` with full control for the current user, which a directory's contents inherit."""
    import ntsecuritycon
    import win32api
    import win32security

    token = win32security.OpenProcessToken(win32api.GetCurrentProcess(), win32security.TOKEN_QUERY)
    user_sid, _ = win32security.GetTokenInformation(token, win32security.TokenUser)
    inheritance = win32security.OBJECT_INHERIT_ACE | win32security.CONTAINER_INHERIT_ACE if path.is_dir() else 0
    dacl = win32security.ACL()
    dacl.AddAccessAllowedAceEx(win32security.ACL_REVISION, inheritance, ntsecuritycon.FILE_ALL_ACCESS, user_sid)
    _set_dacl(path, dacl, win32security.PROTECTED_DACL_SECURITY_INFORMATION)


def set_inherited_acl(path: Path) -> None:
    """Replace the DACL of `path` with the entries that it inherits from its parent directory."""
    import win32security

    _set_dacl(path, win32security.ACL(), win32security.UNPROTECTED_DACL_SECURITY_INFORMATION)


def _set_dacl(path: Path, dacl: Any, protection: int) -> None:
    import win32security

    information = win32security.DACL_SECURITY_INFORMATION | protection
    try:
        win32security.SetNamedSecurityInfo(str(path), win32security.SE_FILE_OBJECT, information, None, None, dacl, None)
    except win32security.error as error:
        raise OSError(errno.EACCES, f"Cannot set the ACL: {error.strerror}", str(path)) from error
