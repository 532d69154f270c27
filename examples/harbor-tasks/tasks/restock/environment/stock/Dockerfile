FROM python:3.13-slim
WORKDIR /srv
COPY stock.json .
CMD ["python3", "-m", "http.server", "8000"]
