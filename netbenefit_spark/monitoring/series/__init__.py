"""The daily series, the one test for a change in any of them, and where a change lies."""
