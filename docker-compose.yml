# Postgres, the migration and the service. docs/guides/containers.md has the steps.

name: wakeline

x-wakeline: &wakeline
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-database: &database
  WAKELINE_DATABASE_URL: postgres://app@postgres/app
  # Not in the URL, where some characters would need escaping.
  PGPASSWORD: &password "${POSTGRES_PASSWORD:?set it to a random text, as from openssl rand -hex 32}"

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: *password
      OWNER_PASSWORD: *password
    configs: [{ source: owner, target: /docker-entrypoint-initdb.d/owner.sql }]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that sets up a new database listens on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=app]
      interval: 2s
      retries: 30

  migrate:
    <<: *wakeline
    command: [migrate]
    environment: *database
    healthcheck: { disable: true }
    depends_on:
      postgres: { condition: service_healthy }

  service:
    <<: *wakeline
    restart: unless-stopped
    command: [serve, wakeline.yaml, --host, 0.0.0.0, --workers, "2"]
    environment:
      <<: *database
      WAKELINE_JWT_SECRET: "${WAKELINE_JWT_SECRET:?set it to a random text, as from openssl rand -hex 32}"
    volumes: ["./app:/app:ro"]
    ports: ["127.0.0.1:8000:8000"]
    stop_grace_period: 15s
    depends_on:
      migrate: { condition: service_completed_successfully }

configs:
  # Wakeline's trigger runs with the rights of whoever migrated, so that must not be the superuser.
  # Nor is the role named wakeline: Postgres would then create its tables in the schema of that name.
  owner:
    content: |
      \getenv password OWNER_PASSWORD
      create role app login password :'password';
      create database app owner app;

volumes:
  postgres:
