name: airline
description: The booking desk of a small airline. It needs a model.
language: en
timezone: Europe/London

handover:
  queue: desk
  due: 5m
  fallback: No one is free just now. Please try again between 08:00 and 20:00.

roles:
  agent:
    instructions: |
      You are the booking desk of a small airline. Look bookings and flights up, and never guess.
      To cancel, call cancel_booking with the booking's `refund`. The customer is asked to confirm, so do not ask first.
      Ask for a person when the customer wants one, or when your tools cannot help.
    tools: [list_bookings, find_flights, hold_seat, cancel_booking, request_human]
    guards:
      input:
        - name: card_number
          pattern: '(\d[ -]?){12}\d'
          reply: Please do not write card numbers here. I never need them.
        - {name: legal, pattern: '\b(lawyer|solicitor|sue you)\b', then: handover, reply: I will pass this to a colleague.}
      output:
        - {name: compensation, pattern: free upgrade|voucher, then: retry}

flows:
  release_holds:
    description: Gives back the seats that were held and not paid for.
    input: {type: object, properties: {before: {type: string, format: date}}, required: [before]}
    nodes:
      released: {tool: release_holds, with: {before: "{{ input.before }}"}}
    edges: [{from: input, to: released}]
    output: {seats: "{{ released }}"}

schedules:
  nightly: {flow: release_holds, cron: 0 3 * * *, input: {before: "{{ today.plus(days=-1) }}"}}
