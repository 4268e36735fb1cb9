# perdure run assess '{"application_id": "L-1", "amount": 8000, "annual_income": 60000, "monthly_debt": 300,
#   "missed_payments": 0, "years_employed": 6, "purpose": "a used car"}' --user demo
name: risk
description: Decides small loans, and learns from its underwriters. The scorecard is an illustration, not a credit policy.
language: en

memory:
  credit_case_v1:
    description: A past application, and what was decided.
    scope: tenant
    schema: CreditCase
    key: [reference]
    index: [band]
    meaning: [purpose, profile]
    top_k: 5
    expires: 730d
    permission_level: 2

roles:
  analyst:
    description: Weighs an application against the scorecard and similar past cases.
    instructions: >-
      You are a credit analyst. Start from the scorecard's view, and keep to it unless the similar past cases give a
      reason not to. Choose MANUAL_REVIEW when in doubt. Give the reason in one sentence, naming no other applicant.
    permission_level: 2
    output: CreditDecision

flows:
  assess:
    input: Application
    as: analyst
    public: true
    nodes:
      card: {tool: score_application, with: {application: "{{ input }}"}}
      similar:
        recall: credit_case_v1
        query: "purpose: {{ input.purpose }}\nprofile: {{ card.profile }}"
        filter: {band: "{{ card.band }}"}
      analyst:
        role: analyst
        with: {application: "{{ input }}", scorecard: "{{ card.view }}", similar_cases: "{{ similar.results | map(attribute='data') }}"}
      # With no model, or one that is down, the scorecard and the past cases decide alone.
      verdict:
        tool: weigh_views
        with: {scorecard: "{{ card.view }}", analyst: "{{ analyst or none }}", cases: "{{ similar.results }}"}
      keep:
        remember: credit_case_v1
        with: &case
          reference: "{{ card.reference }}"
          band: "{{ card.band }}"
          purpose: "{{ input.purpose }}"
          profile: "{{ card.profile }}"
          decision: "{{ verdict.decision }}"
          score: "{{ verdict.score }}"
      # It runs on its own, so that the caller has its answer at once.
      refer: {start: underwrite, with: {application: "{{ input }}", reason: "{{ verdict.reason }}", case: *case}}
    edges:
      - {from: input, to: card}
      - {from: card, to: similar}
      - {from: similar, to: analyst}
      - {from: analyst, to: verdict}
      - {from: analyst, to: verdict, outcome: error}
      - {from: verdict, to: keep, when: "verdict.decision != 'MANUAL_REVIEW' and input.amount <= 25000"}
      - {from: verdict, to: refer, when: "verdict.decision == 'MANUAL_REVIEW' or input.amount > 25000"}
    output:
      decision: "{{ 'MANUAL_REVIEW' if refer else verdict.decision }}"
      score: "{{ verdict.score }}"
      reason: "{{ verdict.reason }}{{ ' A loan of this size goes to a person.' if refer and verdict.decision != 'MANUAL_REVIEW' else '' }}"
      review_run: "{{ refer.run_id if refer else none }}"

  underwrite:
    as: analyst
    nodes:
      check:
        review: underwriters
        with: {application: "{{ input.application }}", score: "{{ input.case.score }}", reason: "{{ input.reason }}"}
        due: 2d
        escalate_to: managers
      granted:
        remember: credit_case_v1
        with: &settled
          reference: "{{ input.case.reference }}"
          band: "{{ input.case.band }}"
          purpose: "{{ input.case.purpose }}"
          profile: "{{ input.case.profile }}"
          decision: APPROVE
          score: "{{ input.case.score }}"
      refused: {remember: credit_case_v1, with: {<<: *settled, decision: REJECT}}
    edges:
      - {from: input, to: check}
      - {from: check, to: granted}
      - {from: check, to: refused, outcome: rejected}
    output:
      decision: "{{ 'APPROVE' if granted else 'REJECT' }}"
      score: "{{ input.case.score }}"
      reason: "{{ check.comment or 'An underwriter decided.' }}"
