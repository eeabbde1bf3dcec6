"""The small HTTP client of the adapters: connections, proxies, TLS and server-sent events."""
