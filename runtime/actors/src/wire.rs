//! Messages as bytes. Nothing here does I/O.

mod bounded;
pub(crate) mod codec;
pub(crate) mod frame;
#[cfg(fuzzing)]
pub mod fuzzing;
