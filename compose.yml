# Three replicas on PostgreSQL, behind one address. docs/guides/server.md says what to put in .env.
name: nax-app

services:
  proxy:
    image: caddy:2
    restart: unless-stopped
    mem_limit: 512m
    ulimits:
      nofile: 16384
    ports: ["80:80", "443:443"]
    environment:
      NAX_PUBLIC_URL: ${NAX_PUBLIC_URL:?set it in .env}
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data
    networks: [front]
    depends_on: [app]

  app:
    build: .
    restart: unless-stopped
    deploy:
      replicas: 3
    mem_limit: 512m
    ulimits:
      nofile: 8192
    env_file: .env
    environment:
      NAX_DATABASE_URL: postgresql://nax:${POSTGRES_PASSWORD:?set it in .env}@database/nax
    volumes:
      # /setup saves the App's credentials here, where every replica finds them.
      - credentials:/data
    networks: [front, back]
    depends_on:
      database:
        condition: service_healthy

  database:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: nax
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    networks: [back]
    healthcheck:
      # Over TCP, which the image keeps closed until the database has been created.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, nax]
      interval: 5s
      retries: 12

networks:
  front:
  back:
    internal: true

volumes:
  certificates:
  credentials:
  database:
