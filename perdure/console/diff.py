"""How two versions differ, as lines of YAML."""

import difflib
import io
import json

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import walk_tree

from perdure.spec.values import Json, dumps


def _as_lines(definition: Json) -> list[str]:
    yaml = YAML()
    plain = json.loads(dumps(definition))
    yaml.width = 100
    walk_tree(plain)  # Writes prompts as blocks, so that they differ line by line.
    out = io.StringIO()
    yaml.dump(plain, out)
    return out.getvalue().splitlines()


def differences(old: Json, new: Json) -> list[str]:
    return list(difflib.unified_diff(_as_lines(old), _as_lines(new), lineterm="", n=4))[2:]
