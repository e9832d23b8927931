"""The default game strategy for a log with real times, trained and selected on folds by date."""
