# A self-hosted Prefect server, a worker and the listener. From the project's folder:
#   docker compose --env-file .env --file deployments/compose.yaml up --build --detach
# .env gives ROWCALL_TARGET and the credentials; without one, leave `--env-file` out. It needs Compose 2.24 or later.
name: rowcall

x-image: &image
  build:
    context: ..
    dockerfile: deployments/Dockerfile
    args: {USER_ID: "${ROWCALL_USER_ID:-1000}"}     # `id -u`, so that the key below can be read.
  init: true
  logging: {driver: local}              # Which rotates its files.

x-client: &client
  <<: *image
  env_file: [{path: ../.rowcall/secrets.env, required: false}, {path: ../.env, required: false}]
  environment:
    PREFECT_API_URL: http://server:4200/api
    SNOWFLAKE_PRIVATE_KEY_PATH: ${SNOWFLAKE_PRIVATE_KEY_PATH:+/run/snowflake.p8}
  volumes:
    - state:/project/.rowcall           # The warehouse, on a DuckDB target.
    - ../landing:/project/landing:ro
    - type: bind
      source: ${SNOWFLAKE_PRIVATE_KEY_PATH:-/dev/null}      # An absolute path, or one that starts with ~.
      target: /run/snowflake.p8
      read_only: true
      bind: {create_host_path: false}

services:
  server:
    <<: *image
    # Prefect's own server, as `rowcall serve` starts it.
    command: uvicorn --factory rowcall.serving.server_app:create_app --host 0.0.0.0 --port 4200 --no-access-log
    restart: unless-stopped
    environment:
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/rowcall/ui
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      MALLOC_ARENA_MAX: "1"             # Or its memory grows with its threads.
      PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE: "500"     # Or it commits each state of each task,
      PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL: "1"   # which keeps a core busy while dbt builds.
      PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED: events,flow_runs    # Runs are kept for 90 days,
      ROWCALL_HISTORY_MB: "500"                                       # or until they take this much.
    ports: ["127.0.0.1:4200:4200"]      # The API has no sign-in, so it stays on loopback.
    volumes: ["prefect:/home/rowcall"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 60

  deploy:
    <<: *client
    command: sh -c "python deployments/work_pool.py && rowcall deploy"
    depends_on:
      server: {condition: service_healthy}

  worker:
    <<: *client
    command: prefect worker start --pool rowcall --limit 8
    restart: unless-stopped
    depends_on:
      deploy: {condition: service_completed_successfully}

  listener:
    <<: *client
    command: rowcall listen
    restart: unless-stopped
    depends_on:
      deploy: {condition: service_completed_successfully}

volumes:
  prefect:
  state:
