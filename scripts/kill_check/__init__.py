"""What scripts/kill-check runs."""
