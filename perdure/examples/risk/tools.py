"""The typed decision, the scorecard, and the rule that weighs the views."""

import hashlib
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator

from perdure import ToolContext, tool

APPROVE_FROM = 70
REJECT_BELOW = 40
# Past cases at least this near in meaning count as precedents.
NEAR = 0.85

Decision = Literal["APPROVE", "REJECT", "MANUAL_REVIEW"]


class Application(BaseModel):
    application_id: str = Field(min_length=1, max_length=100)
    amount: Decimal = Field(gt=0, le=10_000_000)
    annual_income: Decimal = Field(gt=0, le=1_000_000_000)
    monthly_debt: Decimal = Field(ge=0, le=1_000_000_000)
    missed_payments: int = Field(ge=0, le=100, description="In the last two years.")
    years_employed: Decimal = Field(ge=0, le=80)
    purpose: str = Field(min_length=1, max_length=300)


class CreditDecision(BaseModel):
    decision: Decision
    score: int = Field(ge=0, le=100)
    reason: str = Field(min_length=1, max_length=500)


class CreditCase(BaseModel):
    reference: str
    band: Literal["low", "middle", "high"]
    purpose: str
    profile: str
    decision: Decision
    score: int = Field(ge=0, le=100)

    @field_validator("decision")
    @classmethod
    def _is_settled(cls, decision: Decision) -> Decision:
        if decision == "MANUAL_REVIEW":
            raise ValueError("only a settled decision is a precedent")
        return decision


class Scorecard(BaseModel):
    reference: str
    view: CreditDecision
    band: Literal["low", "middle", "high"]
    profile: str


@tool(effect="read")
def score_application(application: Application, ctx: ToolContext) -> Scorecard:
    """Score an application from its figures.

    Args:
        application: The application.
    """
    burden = (application.monthly_debt * 12 + application.amount / 3) / application.annual_income
    missed = application.missed_payments
    years = application.years_employed
    score = max(0, min(100, int(90 - 100 * burden - 15 * missed + 2 * min(years, Decimal(5)))))
    # In words, since recall compares meaning and is poor at numbers.
    profile = ", ".join(
        (
            f"{'heavy' if burden > 0.4 else 'moderate' if burden > 0.2 else 'light'} debt",
            f"{'several' if missed > 1 else 'one' if missed else 'no'} missed payments",
            "a steady job" if years >= 2 else "a new job",
        )
    )
    decision: Decision = "APPROVE" if score >= APPROVE_FROM else "REJECT" if score < REJECT_BELOW else "MANUAL_REVIEW"
    return Scorecard(
        # With the user in it, no one can overwrite another's case by reusing their id.
        reference=hashlib.sha256(repr((ctx.user, application.application_id)).encode()).hexdigest()[:16],
        view=CreditDecision(decision=decision, score=score, reason=f"The applicant has {profile}."),
        band="high" if decision == "APPROVE" else "low" if decision == "REJECT" else "middle",
        profile=profile,
    )


@tool(effect="read")
def weigh_views(
    scorecard: CreditDecision, analyst: CreditDecision | None, cases: list[dict[str, Any]]
) -> CreditDecision:
    """Settle on a decision, or send it to a person if the views differ.

    Args:
        scorecard: The scorecard's view.
        analyst: The model's view, if there is one.
        cases: Similar past cases, as they were recalled.
    """
    near = {case["data"]["decision"] for case in cases if case["score"] >= NEAR}
    if analyst and analyst.decision != scorecard.decision:
        doubt = f"The analyst says {analyst.decision}: {analyst.reason}"
    elif scorecard.decision != "MANUAL_REVIEW" and near - {scorecard.decision}:
        doubt = "A very similar case was decided otherwise."
    else:
        return scorecard.model_copy(update={"reason": analyst.reason}) if analyst else scorecard
    return CreditDecision(decision="MANUAL_REVIEW", score=scorecard.score, reason=f"{scorecard.reason} {doubt}"[:500])
