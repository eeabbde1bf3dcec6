"""Skills: instructions in the open SKILL.md format, which an agent loads when it needs them."""

LOCAL_FOLDER = ".architect/skills"
"""The folder of the skills that are written for the project."""
INSTALLED_FOLDER = ".architect/installed-skills"
"""The folder of the skills that are installed from other repositories."""
SKILL_FOLDERS = (LOCAL_FOLDER, INSTALLED_FOLDER, ".agents/skills", ".claude/skills")
"""The folders that are searched for skills, in order of precedence."""
