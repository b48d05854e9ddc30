# yaml-language-server: $schema=rowcall.schema.json
# Targets, sources and enrichments. ${VAR} and ${VAR:-default} come from the environment or from .env.

targets:                        # The first is the default; --target or ROWCALL_TARGET picks another.
  local:
    warehouse: {type: duckdb, path: .rowcall/warehouse.duckdb}
    llm:
      provider: ${LLM_PROVIDER:-}             # local, or openai with the settings below. Empty: no enrichment.
      model: ${LLM_MODEL:-}
      base_url: ${LLM_BASE_URL:-}             # Such as http://localhost:11434/v1 for Ollama.
      api_key: ${LLM_API_KEY:-}
  prod:
    warehouse:
      type: snowflake
      credentials: ${SNOWFLAKE_BLOCK:-}       # A Prefect block, or else the settings below.
      account: ${SNOWFLAKE_ACCOUNT:-}
      user: ${SNOWFLAKE_USER:-ROWCALL}
      private_key_path: ${SNOWFLAKE_PRIVATE_KEY_PATH:-}
      private_key_passphrase: ${SNOWFLAKE_PRIVATE_KEY_PASSPHRASE:-}
      role: ${SNOWFLAKE_ROLE:-}
      database: ${SNOWFLAKE_DATABASE:-ROWCALL}
      warehouse: ${SNOWFLAKE_WAREHOUSE:-ROWCALL_WH}
    llm: {provider: cortex, model: "${CORTEX_MODEL:-llama3.3-70b}"}

sources:
  movielens:
    url: ${MOVIELENS_URL:-landing/movielens}
    queue: ${MOVIELENS_QUEUE:-}
    tables:
      movies:
        files: "movies*.csv"
        key: [movie_id]
        columns: {movie_id: integer, title: text, genres: text}
      links:
        files: "links*.csv"
        key: [movie_id]
        columns: {movie_id: integer, imdb_id: text, tmdb_id: integer}
      ratings:
        files: "ratings*.csv"
        key: [user_id, movie_id, timestamp]   # With the time, so that a late file cannot undo a newer rating.
        columns: {user_id: integer, movie_id: integer, rating: "decimal(3,1)", timestamp: integer}
      tags:
        files: "tags*.csv"
        mode: append                          # A tag that leaves its file is deleted.
        columns: {user_id: integer, movie_id: integer, tag: text, timestamp: integer}
      genome_tags:
        files: "genome-tags*.csv"
        key: [tag_id]
        columns: {tag_id: integer, tag: text}
      genome_scores:
        files: "genome-scores*.csv"
        key: [movie_id, tag_id]
        columns: {movie_id: integer, tag_id: integer, relevance: float}

  chinook:
    url: ${CHINOOK_URL:-}                     # postgresql://user:password@host/chinook
    history: true                             # Every version of every row, in raw_chinook.<table>__history.

  support:
    url: ${SUPPORT_URL:-landing/support}
    queue: ${SUPPORT_QUEUE:-}
    tables:                                   # Everything lands as text. Staging casts, and the audit counts the losses.
      tickets:
        files: "tickets*.csv"
        key: [ticket_id]
        columns: {
          ticket_id: text, customer_id: text, agent_id: text, product_id: text, created_at: text, resolved_at: text,
          subject: text, body: text, answer: text, type: text, queue: text, priority: text, language: text}
      customers:
        files: "customers*.csv"
        key: [customer_id]
        columns: {customer_id: text, name: text, email: text, country: text, tier: text, signed_up_on: text}
      agents:
        files: "agents*.csv"
        key: [agent_id]
        columns: {agent_id: text, name: text, team: text, hired_on: text}
      products:
        files: "products*.csv"
        key: [product_id]
        columns: {product_id: text, name: text, category: text, price: text}
      sla_policies:
        files: "sla_policies*.csv"
        key: [tier, priority]
        columns: {tier: text, priority: text, resolution_hours: text}

  films:
    url: ${FILMS_URL:-landing/films}
    queue: ${FILMS_QUEUE:-}
    tables:
      films:
        files: "imdb_top_1000*.csv"
        mode: replace                         # The file has no id, so the newest one is the whole table.
        columns:                              # A file that lacks one is refused. Text, since staging casts them.
          poster_link: text
          series_title: text
          released_year: text
          certificate: text
          runtime: text
          genre: text
          imdb_rating: text
          overview: text
          meta_score: text
          director: text
          star1: text
          star2: text
          star3: text
          star4: text
          no_of_votes: text
          gross: text

enrichments:
  name_origin:
    input: int_directors
    complete:
      prompt: "Which language does the name {director} come from?"
      choices: [English, German, French, Italian, Spanish, Russian, Japanese, Chinese, Other]
  overview:
    input: int_german_films
    translate: {column: overview, from: en, to: [es]}
  triage:
    input: int_tickets_to_triage
    key: [ticket_id]
    extract:
      prompt: "Support ticket: {subject}\n{opening}"
      fields:
        queue:
          description: Which team should handle this support ticket?
          choices: [
            Technical Support, Product Support, Customer Service, IT Support, Billing and Payments,
            Returns and Exchanges, Service Outages and Maintenance, Sales and Pre-Sales, Human Resources,
            General Inquiry]
        ticket_type:
          description: What type of support ticket is this?
          choices: [Incident, Request, Problem, Change]
    labels: int_ticket_labels               # The queue and the type that each ticket came with.
