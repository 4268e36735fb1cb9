"""Row counts and totals, worked out apart from the model's code, and the check against them."""

import math
from typing import Any

from pydantic import BaseModel, Field

from perdure import ToolContext, ToolError, tool
from perdure.toolkit import read_tables


class Sheet(BaseModel):
    file: str
    sheet: str
    rows: int
    totals: dict[str, float]
    unsummed: dict[str, str] = {}


class Finding(BaseModel):
    answer: str
    file: str
    sheet: str = Field("", description="Empty for a CSV file.")
    rows: int = Field(description="How many data rows the whole sheet has.")
    totals: dict[str, float] = Field(
        description="For each numeric column that was used, its total over the whole sheet."
    )


@tool(effect="read", timeout="3m", retries=0)
def describe_sheets(ctx: ToolContext) -> dict[str, Any]:
    """Count the rows of each sheet in the workspace, and total its numeric columns."""
    facts = []
    outline = []
    for path in ctx.wait(ctx.workspace.paths()):
        if path.lower().endswith((".xlsx", ".xlsm", ".xls", ".ods", ".csv", ".tsv")):
            for table in read_tables(path, ctx.wait(ctx.workspace.read(path))):
                count = len(table.rows)
                facts.append(
                    Sheet(file=path, sheet=table.sheet, rows=count, totals=table.totals(), unsummed=table.unsummed)
                )
                # The model is told no count or total, so it cannot pass the check without reading the sheet.
                place = {"file": path, "sheet": table.sheet, "header_row": table.header_row}
                skipped = {"total_rows_to_skip": table.total_rows, "note_rows_to_skip": table.note_rows}
                outline.append(place | {"columns": table.columns} | skipped)
    if not facts:
        raise ToolError("no_workbook", "")
    return {"facts": facts, "outline": outline, "summary": "\n".join(map(_summary, facts))}


def _summary(sheet: Sheet) -> str:
    totals = "".join(f"; {column} = {total:,.2f}" for column, total in sheet.totals.items())
    doubts = "".join(f"\n  - {column} has no total. {cause}" for column, cause in sheet.unsummed.items())
    return f"- {_named(sheet)}: {sheet.rows:,} rows{totals}{doubts}"


def _named(sheet: Sheet | Finding) -> str:
    return f"{sheet.file} {sheet.sheet}".strip()


@tool(effect="read")
def check_finding(finding: Finding, sheets: list[Sheet]) -> str:
    """Check that a finding rests on a whole sheet.

    Args:
        finding: The analyst's answer, with its proof.
        sheets: What the sheets really hold.
    """
    own = [sheet for sheet in sheets if sheet.file == finding.file.removeprefix("./")]
    sheet = next((sheet for sheet in own if sheet.sheet == finding.sheet or len(own) == 1), None)
    if sheet is None:
        raise ToolError("mismatch", f"There is no sheet {_named(finding)}.")
    if finding.rows != sheet.rows:
        raise ToolError("mismatch", f"It read {finding.rows:,} rows, and the sheet has {sheet.rows:,}.")
    for column, total in finding.totals.items():
        if column in sheet.unsummed:
            raise ToolError("mismatch", f"The column {column} cannot be added up. {sheet.unsummed[column]}")
        if column not in sheet.totals:
            raise ToolError("mismatch", f"The sheet has no numeric column {column}.")
        if not math.isclose(total, sheet.totals[column], rel_tol=1e-9, abs_tol=0.011):
            raise ToolError(
                "mismatch", f"Its total of {column} is {total:,.2f}, and the sheet's is {sheet.totals[column]:,.2f}."
            )
    return f"{_named(sheet)}: {sheet.rows:,} rows" + "".join(f", {c} = {sheet.totals[c]:,.2f}" for c in finding.totals)
