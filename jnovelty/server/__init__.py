"""HTTP, by FastAPI and uvicorn: parse, call, answer."""
