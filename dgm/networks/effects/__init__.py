"""The total effect of one variable on another, from what a run keeps: no row of the data is needed."""
