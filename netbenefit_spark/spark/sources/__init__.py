"""Each kind of table as partitions, with the evidence that shows when one has changed."""
