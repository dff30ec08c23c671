"""From a user's words to one frozen plan: options, model names, presets and the registry."""
