"""The one search: EM from batches of starts, on a stack of data sets, for each K."""
