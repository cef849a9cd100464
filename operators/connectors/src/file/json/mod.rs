//! JSON in its three forms. Documents and SenML are turned into JSON Lines as they are read.

pub mod document;
pub mod fields;
pub mod lines;
mod scanner;
pub mod senml;
pub mod sniff;
