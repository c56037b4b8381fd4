//! What `setup` makes of a cluster and its account. Nothing here does I/O.

mod draft;
pub mod inventory;
pub mod keyless;
pub mod ownership;
mod parameters;
pub mod placement;
pub mod reach;
pub mod servers;

pub use draft::{Draft, Found, Standing};
pub use parameters::{PARAMETERS, Parameters, parameter_for, terraform_block};
