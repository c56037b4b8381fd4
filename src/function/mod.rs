//! The Lambda function: from the Runtime API's payload to its answer and its metrics.

mod handler;
mod lambda;
pub mod metrics;
mod trigger;

#[cfg(test)]
pub use handler::default_wait;
pub use handler::{ClusterSample, Handler, Reply};
pub use lambda::serve;
pub use trigger::{PAYLOAD_LIMIT, Trigger};
