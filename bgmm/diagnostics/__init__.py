"""Questions about a finished fit. `FitResult` has a method for each."""
