from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import Field

from perdure import Approval, Tool, ToolContext, tool
from perdure.spec.errors import Invalid
from perdure.tools.define import BadTool


def test_the_model_sees_the_docstring_and_types_but_not_the_context():
    @tool(approval="leads", timeout="2m")
    def refund(amount: Annotated[Decimal, Field(gt=0)], ctx: ToolContext, schema: Literal["a", "b"] = "a") -> None:
        """Pay money back.

        Args:
            amount: In dollars.
        """

    assert (refund.spec.description, refund.spec.effect, refund.spec.timeout) == ("Pay money back.", "once", 120)
    assert refund.spec.approval == Approval("leads")
    assert refund.spec.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["amount"],
        "properties": {
            "amount": {"type": "number", "exclusiveMinimum": 0, "description": "In dollars."},
            "schema": {"type": "string", "enum": ["a", "b"], "default": "a"},
        },
    }
    with pytest.raises(Invalid, match="ctx: Extra inputs"):
        refund.parse({"amount": 1, "ctx": {"user": "other"}})


def sound(text: str) -> str:
    """Does something."""


def undescribed(text: str) -> str: ...


def untyped(text) -> str:
    """Does something."""


def unreturned(text: str):
    """Does something."""


def spread(*texts: str) -> str:
    """Does something."""


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        *((sound, {"name": name}, "does not match") for name in ("ab", "Get", "1st", "a-b", "a" * 33, "abc\n")),
        (undescribed, {}, "no description"),
        (untyped, {}, "'text' of tool 'untyped' has no type"),
        (unreturned, {}, "no return type"),
        (spread, {}, "cannot be passed by name"),
        (sound, {"effect": "write"}, "effect"),
        (sound, {"min_permission": 6}, "min_permission"),
        (sound, {"timeout": "soon"}, "not a duration"),
        (sound, {"aproval": "leads"}, "aproval"),
    ],
)
def test_a_bad_definition_is_refused(function, options, cause):
    with pytest.raises(BadTool, match=cause):
        tool(**options)(function)


def test_a_bad_schema_is_refused():
    with pytest.raises(BadTool, match="not a JSON Schema"):
        Tool.from_schema({"name": "abc", "description": "d", "parameters": {"type": "thing"}}, print)
