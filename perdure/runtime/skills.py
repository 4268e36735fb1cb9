"""Reading an app's `skills/` folder, in the open SKILL.md format."""

import re
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from perdure.formats.folders import visible_files
from perdure.runtime.findings import BadApp, Finding, read_text
from perdure.spec.abilities import SKILL_NAME, Skill

MAX_MEGABYTES = 2
_FRONT = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)(.*)", re.DOTALL)
_FIX = "Begin the file with `name:` and `description:` between two lines of ---."


def read_skills(folder: Path, findings: list[Finding]) -> dict[str, Skill]:
    skills = {}
    for home in sorted(path for path in (folder / "skills").glob("[!.]*") if path.is_dir()):
        try:
            skills[home.name] = _read(home, findings)
        except BadApp as error:
            findings += error.findings
    return skills


def _read(home: Path, findings: list[Finding]) -> Skill:
    paths = [path for path in visible_files(home) if "__pycache__" not in path.parts]
    main = next((path for path in paths if path.parent == home and path.name.lower() == "skill.md"), None)
    if main is None:
        raise BadApp(Finding(home / "SKILL.md", 1, f"The skill {home.name!r} has no SKILL.md.", "Add one."))
    parts = _FRONT.fullmatch(read_text(main, MAX_MEGABYTES))
    try:
        front = YAML(typ="base", pure=True).load(parts[1]) if parts else None
    except (YAMLError, RecursionError) as error:
        cause = f"Its front matter is not YAML: {getattr(error, 'problem', 'it is nested too deeply')}."
        raise BadApp(Finding(main, 2, cause, "Put quotes around text that holds a colon.")) from None
    if not parts or not isinstance(front, dict):
        raise BadApp(Finding(main, 1, "It has no front matter.", _FIX))
    if front.get("name") != home.name or not re.fullmatch(SKILL_NAME, home.name) or len(home.name) > 64:
        fix = "Give both one name, of up to 64 lower-case letters, digits and single hyphens."
        raise BadApp(Finding(main, 2, f"The name {front.get('name')!r} must be valid, and be its folder's.", fix))
    if not isinstance(description := front.get("description"), str) or not 0 < len(description.strip()) <= 1024:
        raise BadApp(Finding(main, 2, "It needs a description of up to 1,024 characters.", _FIX))
    files = {}
    for path in (path for path in paths if path != main):
        try:
            files[path.relative_to(home).as_posix()] = read_text(path, MAX_MEGABYTES)
        except BadApp as error:
            findings.append(
                Finding(
                    path, 1, f"It was left out of the skill. {error.findings[0].cause}", "Keep text files only.", True
                )
            )
    return Skill(description=" ".join(description.split()), instructions=parts[2].strip(), files=files)
