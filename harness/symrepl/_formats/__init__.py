"""Other tools' traces, recognised by their content. `files` is the way in; a worker must not pay for it."""
