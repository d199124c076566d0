"""Looking into a run: where its time goes, where a NaN came from, and each op's values."""
