//! The built-in models.

mod ridge;

pub use ridge::Ridge;
