"""The gate that every effect passes. `playback` stands behind it in a replay or fork, and is loaded only then."""
