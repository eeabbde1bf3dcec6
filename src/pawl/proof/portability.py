"""Find what ties a command to one shell or operating system."""

import re

_START = r"(?:^|[;&|(]\s*)"
_UNPORTABLE = {
    "is PowerShell": (
        rf"{_START}(?:pwsh|powershell)\b|\$env:\w|\$LASTEXITCODE"
        rf"|{_START}(?:Get|Set|Test|Select|Invoke|Write|New|Remove|Where|ForEach)-[A-Z]\w+"
    ),
    "needs cmd.exe": rf"{_START}(?:cmd(?:\.exe)? /|findstr\b|if (?:not )?exist\b)|%[A-Z_]{{3,}}%",
    "has a Windows path": r"(?:^|[\s\"'=])(?:[A-Z]:\\\w|\.\\\w)",
    "runs a Windows program": rf"{_START}\S+\.(?:exe|bat|cmd|ps1)\b",
    "pipes into `read`, whose variable some shells lose": r"(?<!\|)\|\s*[{(]?\s*read\b",
    "needs GNU tools": r"\b(?:grep -\w*P|stat -c|date -d|sed -i +[^'\" ])",
    "needs BSD tools": r"\b(?:stat -f ?['\"]?%|date -v|sed -i +(?:''|\"\"))",
}


def find_portability_problems(command: str) -> list[str]:
    """Return why a command is not portable, as endings of the sentence "The command ..."."""
    return [
        problem
        for problem, pattern in _UNPORTABLE.items()
        if re.search(pattern, command, re.MULTILINE)
    ]
