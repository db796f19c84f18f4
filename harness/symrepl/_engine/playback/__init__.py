"""What stands behind the gate in a replay or a fork."""
