"""Counts in, tables out."""
