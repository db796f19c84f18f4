"""One module for each API. Every subclass of `Provider` that a module here defines is found, with no list to edit."""
