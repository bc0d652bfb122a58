"""Wakeline keeps clients' copies of Postgres tables current over plain HTTP."""
