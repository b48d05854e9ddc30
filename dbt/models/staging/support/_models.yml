models:
  - name: stg_support__tickets
    description: One row for each ticket, typed. A value that cannot be cast is NULL, and the audit says so.
    columns:
      - name: ticket_id
        data_tests: [unique, not_null]
      - name: tags
        description: The values of tag_1 to tag_N, separated by commas.

  - name: stg_support__customers
    description: One row for each customer, with the tier that decides their SLA.
    columns:
      - name: customer_id
        data_tests: [unique, not_null]

  - name: stg_support__agents
    description: One row for each agent.
    columns:
      - name: agent_id
        data_tests: [unique, not_null]

  - name: stg_support__products
    description: One row for each product.
    columns:
      - name: product_id
        data_tests: [unique, not_null]

  - name: stg_support__sla_policies
    description: The hours within which a ticket must be resolved, for each tier and priority.
    data_tests:
      - unique_key:
          arguments: {columns: [tier, priority]}
