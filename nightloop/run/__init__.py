"""The loop: scheduler, attempt, landing and recovery."""
