models:
  - name: triaged_tickets
    description: The newest tickets, each with the queue and the type that a language model suggests for it.
    columns:
      - name: ticket_id
        data_tests: [unique, not_null]
