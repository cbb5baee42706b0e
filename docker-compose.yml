# docker compose up --detach --wait [--scale worker=3]
# export HEDGEROW_TOKEN=$(docker compose exec server cat /secrets/token)
name: hedgerow

x-role: &role
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  volumes: ["secrets:/secrets:ro", "compiled:/compiled"]
  depends_on:
    redis: {condition: service_healthy}

x-store: &store
  HEDGEROW_REDIS_URL: redis://redis:6379/0
  HEDGEROW_REDIS_PASSWORD_FILE: /secrets/redis-password

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 2m

services:
  # Makes the token and the Redis password at the first start, and keeps them from then on.
  secrets:
    build: .
    command: [python, -m, hedgerow_services.local.containers, secrets, /secrets]
    volumes: ["secrets:/secrets"]
    network_mode: none

  redis:
    image: redis:8
    user: "999:999"
    command: [
      redis-server, /secrets/redis.conf,
      --bind, 0.0.0.0, --port, "6379", --dir, /data,
      --appendonly, "yes", --appendfsync, always, --save, "",
      --maxmemory, "${HEDGEROW_REDIS_MEMORY:-2gb}", --maxmemory-policy, noeviction,
    ]
    restart: unless-stopped
    volumes: ["secrets:/secrets:ro", "data:/data"]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /secrets/redis-password) redis-cli -p 6379 ping | grep -q PONG"]
      interval: 2s

  server:
    <<: *role
    command: [python, -m, hedgerow_services, serve, --port, "50051"]
    environment:
      <<: *store
      HEDGEROW_ADDRESS: 127.0.0.1:50051
      HEDGEROW_HOST: 0.0.0.0
      HEDGEROW_TOKEN_FILE: /secrets/token
    ports: ["127.0.0.1:${HEDGEROW_PORT:-50051}:50051"]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, hedgerow_services.local.containers, server-is-ready]

  worker:
    <<: *role
    command: [python, -m, hedgerow_services, worker]
    environment: *store
    healthcheck:
      <<: *health
      test: [CMD, python, -m, hedgerow_services.local.containers, worker-is-alive]

volumes:
  compiled:
  data:
  secrets:
