# Weaviate, for `PERDURE_WEAVIATE_URL=http://127.0.0.1:8080 perdure dev`. Its ports are on loopback only.
services:
  weaviate:
    image: semitechnologies/weaviate:1.39.0
    command: ["--host", "0.0.0.0", "--port", "8080", "--scheme", "http"]
    restart: unless-stopped
    ports:
      - "127.0.0.1:8080:8080"
      - "127.0.0.1:50051:50051"
    volumes:
      - weaviate:/var/lib/weaviate
    environment:
      AUTHENTICATION_APIKEY_ENABLED: "true"
      AUTHENTICATION_APIKEY_ALLOWED_KEYS: "${PERDURE_WEAVIATE_API_KEY:?set it to a secret of your choice}"
      AUTHENTICATION_APIKEY_USERS: perdure
      AUTHENTICATION_ANONYMOUS_ACCESS_ENABLED: "false"
      PERSISTENCE_DATA_PATH: /var/lib/weaviate
      CLUSTER_HOSTNAME: node1
      DISABLE_TELEMETRY: "true"
      GO_PROFILING_DISABLE: "true"

volumes:
  weaviate:
