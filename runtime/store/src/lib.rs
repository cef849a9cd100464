//! A Jadeflow host's readings and checkpoints in SQLite.
