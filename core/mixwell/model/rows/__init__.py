"""What treats the rows of the data as separate: dropping, LOO, prediction and bagging."""
