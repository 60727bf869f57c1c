"""Filters on events, and dense pictures of them."""
