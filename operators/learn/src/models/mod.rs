//! The built-in models.

mod availability;
mod blended;
mod categorical;
mod counts;
mod gaussian;
mod linfa;
mod ridge;

pub use self::linfa::{LinfaError, Target};
pub use availability::Availability;
pub use blended::Blended;
pub use categorical::CategoricalNb;
pub use gaussian::{GaussianNb, Smoothing};
pub use ridge::Ridge;
