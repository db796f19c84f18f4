"""Adapters for HTTP clients and agent frameworks. They use `symrepl.adapter` and nothing else of symrepl."""
