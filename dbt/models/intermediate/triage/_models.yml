sources:
  - name: ticket_answers
    description: What the language model has answered, with a row for each ticket that it was given.
    schema: enriched
    tables:
      - name: triage

models:
  - name: int_tickets_to_triage
    description: The newest tickets, with the start of each. The enrichment triage reads it.
    columns:
      - name: ticket_id
        data_tests: [unique, not_null]

  - name: int_ticket_labels
    description: The queue and the type that each ticket came with. The enrichment triage is scored against them.
    columns:
      - name: ticket_id
        data_tests: [unique, not_null]
