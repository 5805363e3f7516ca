# An API, workers, a durable Redis and a volume for draws. The two secrets have no default: see docs/containers.md.
name: mixwell

x-role: &role
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file:
    - path: mixwell.env # Any further MIXWELL_* settings.
      required: false
  volumes:
    - blobs:/var/lib/mixwell
  depends_on:
    redis: {condition: service_healthy}

x-store: &store
  MIXWELL_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env, to random letters and digits}@redis:6379/0
  MIXWELL_BLOB_URL: ${MIXWELL_BLOB_URL:-file:///var/lib/mixwell/blobs}

services:
  api:
    <<: *role
    command: [api, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *store
      MIXWELL_API_KEYS: ${MIXWELL_API_KEYS:?set it in .env, to a comma-separated list of long random strings}
    ports:
      - ${MIXWELL_PUBLISH:-127.0.0.1:8000}:8000
    healthcheck:
      # Healthy once a job could run: the store answers and a worker is consuming.
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 3m

  worker:
    <<: *role
    command: [worker]
    environment: *store
    healthcheck:
      # The pool's process starts once Redis has answered and the samplers are loaded.
      test: [CMD-SHELL, "grep -qsx mixwell-pool /proc/[0-9]*/comm"]
      interval: 10s
      timeout: 5s
      start_period: 3m

  redis:
    image: valkey/valkey:9
    restart: unless-stopped
    # Each write reaches the disk before it is acknowledged, and nothing is evicted.
    command: [
      valkey-server, --appendonly, "yes", --appendfsync, always, --save, "", --maxmemory-policy, noeviction,
      --requirepass, "${REDIS_PASSWORD:?set it in .env, to random letters and digits}",
    ]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    volumes:
      - store:/data
    healthcheck:
      test: [CMD-SHELL, "valkey-cli ping | grep -qx PONG"]
      interval: 5s
      timeout: 5s
      start_period: 1m

volumes:
  store:
  blobs:
