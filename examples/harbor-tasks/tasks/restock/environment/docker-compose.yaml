services:
  main:
    depends_on:
      stock:
        condition: service_healthy
  stock:
    build: ./stock
    healthcheck:
      test: ["CMD", "python3", "-c", "import socket; socket.create_connection(('127.0.0.1', 8000))"]
      interval: 1s
      retries: 60
