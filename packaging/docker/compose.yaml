# Two replicas on PostgreSQL, behind nginx on 127.0.0.1:8787. Untested: no container engine was at hand.
#
#   export PGPASSWORD=...
#   docker compose up --build --detach
#   docker compose exec gateway callgate key create --admin NAME
name: callgate

services:
  database:
    image: postgres:15
    environment:
      POSTGRES_USER: callgate
      POSTGRES_PASSWORD: ${PGPASSWORD:?choose a password for the database}
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, callgate]
      interval: 2s

  gateway:
    build: ../..
    deploy:
      replicas: 2
    restart: unless-stopped
    stop_grace_period: 35s
    environment:
      # Plain text only because the network is this project's own.
      CALLGATE_STORE: postgres://callgate@database/callgate?sslmode=disable
      PGPASSWORD: ${PGPASSWORD:?choose a password for the database}
    volumes:
      # The first replica makes the secret key here, and both read it.
      - home:/var/lib/callgate
      - ./gateway.toml:/etc/callgate/gateway.toml:ro
    depends_on:
      database:
        condition: service_healthy

  balancer:
    image: nginx:stable
    ports:
      - 127.0.0.1:8787:8787
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      gateway:
        condition: service_healthy

volumes:
  data:
  home:
