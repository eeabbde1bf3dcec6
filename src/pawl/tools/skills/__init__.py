"""Skills: instructions in the open SKILL.md format, which an agent loads when it needs them."""

LOCAL = ".architect/skills"
"""The folder of the skills that are written for the project."""
INSTALLED = ".architect/installed-skills"
"""The folder of the skills that are installed from other repositories."""
FOLDERS = (LOCAL, INSTALLED, ".agents/skills", ".claude/skills")
"""The folders that are searched for skills, in order of precedence."""
