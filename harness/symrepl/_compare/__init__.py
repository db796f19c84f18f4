"""What a change of code, prompt or model does to recorded runs."""
