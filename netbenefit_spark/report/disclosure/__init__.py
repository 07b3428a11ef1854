"""Disclosure control: the report lists no small stratum, and rounds the counts of the others."""
