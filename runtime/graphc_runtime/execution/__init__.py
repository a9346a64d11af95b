"""Runs compiled programs: their memory, their threads, and the cache that keeps them."""
