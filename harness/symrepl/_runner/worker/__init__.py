"""The process in which one run happens."""
