"""What is made from draws: diagnostics, LOO, predictions, plots, reports and exports."""
