import gpu  # noqa: F401  (the plugin must be at work before this file is read)
