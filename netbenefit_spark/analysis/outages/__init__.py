"""Finding outages in the daily totals, and saying what they mean for the figures."""
