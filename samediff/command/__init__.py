"""The `samediff` command: `arguments` says what it takes, `actions` what it does, `files` what it reads and writes."""
