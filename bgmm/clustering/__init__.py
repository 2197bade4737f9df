"""From a data set to a fitted model: its preparation, its search, and what is kept of both."""
