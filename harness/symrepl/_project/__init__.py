"""The user's checkout: git, scratch copies, and finding a text in it."""
