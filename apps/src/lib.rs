//! The jadeflow command.
