models:
  - name: fct_tickets
    description: One row for each ticket, with the SLA of its customer's present tier.
    columns:
      - name: ticket_id
        data_tests: [unique, not_null]
      - name: customer_id
        data_tests:
          - not_null
          - relationships:
              name: tickets_are_of_known_customers
              arguments: {to: ref('dim_customers'), field: customer_id}
      - name: agent_id
        description: NULL while nobody has taken the ticket.
        data_tests:
          - relationships:
              name: tickets_are_with_known_agents
              arguments: {to: ref('dim_agents'), field: agent_id}
      - name: product_id
        data_tests:
          - relationships:
              name: tickets_are_about_known_products
              arguments: {to: ref('dim_products'), field: product_id}
      - name: sla_hours
        description: The time allowed for resolving it, by the customer's tier and the ticket's priority.
        data_tests:
          - not_null:
              name: every_ticket_has_an_sla_policy
      - name: is_sla_breached
        description: Whether resolving it took longer than that. NULL while it is open.

  - name: fct_ticket_metrics
    description: Tickets by queue, priority and type.
    data_tests:
      - unique_key:
          arguments: {columns: [queue, priority, ticket_type]}
    columns:
      - name: sla_breach_rate
        description: The share of the resolved tickets that breached their SLA.
        data_tests:
          - within_range:
              arguments: {low: 0, high: 1}

  - name: dim_customers
    description: One row for each customer.
    columns:
      - name: customer_id
        data_tests: [unique, not_null]

  - name: dim_agents
    description: One row for each agent.
    columns:
      - name: agent_id
        data_tests: [unique, not_null]

  - name: dim_products
    description: One row for each product.
    columns:
      - name: product_id
        data_tests: [unique, not_null]
