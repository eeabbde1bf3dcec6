"""Requests to language models: providers, keys, adapters, prices, the budget and retries."""
