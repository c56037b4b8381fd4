//! What calls to AWS and to Kubernetes share.

mod body;
mod deadline;
mod retry;
mod tls;

pub use body::{BodyError, read_body};
pub use deadline::Deadline;
pub use retry::with_retries;
pub use tls::tls_error;
