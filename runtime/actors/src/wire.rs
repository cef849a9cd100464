//! Messages as bytes. Nothing here does I/O.

mod bounded;
pub(crate) mod codec;
pub(crate) mod frame;
