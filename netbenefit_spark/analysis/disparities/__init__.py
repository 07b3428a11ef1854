"""Each stratum against the rest of its grouping."""
