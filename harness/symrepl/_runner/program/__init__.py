"""From a bundle's entry to a function that can be called."""
