"""The loop, as pure functions on `Parts`: train, detect, accommodate, forget."""
