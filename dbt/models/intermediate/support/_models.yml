models:
  - name: int_tickets_enriched
    description: Each ticket with the SLA of its customer's tier. Complexity and priority rank are defined here alone.
    columns:
      - name: ticket_id
        data_tests: [unique, not_null]
      - name: complexity
        description: By the body's length. Simple is under 250 characters, and complex is 500 or more.
      - name: priority_rank
        description: 1 is the most urgent.
