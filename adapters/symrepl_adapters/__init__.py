"""Adapters for HTTP clients and agent frameworks. Of symrepl they use `symrepl.adapter` and the browsers' seam."""
