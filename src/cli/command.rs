//! What every command shares: its time, its exit code, and how it takes a Node's name.

use std::process::ExitCode;
use std::time::Duration;

use jiff::SignedDuration;

use super::terminal;
use crate::failure::{Failure, Kind};
use crate::net::Deadline;
use crate::settings::{self, Environment, Settings, is_dns_name};
use crate::shell::kubectl;
use crate::text::excerpt;

/// How long a command may work, on top of what it was told to wait.
pub const WORKING_TIME: Duration = Duration::from_secs(600);
/// Long enough to see the Lease of a kubelet that last reported Ready=False stand still.
pub const SILENCE_WAIT: SignedDuration = SignedDuration::from_secs(35);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Success = 0,
    Failed = 1,
    Usage = 2,
    Declined = 3,
}

pub fn finish(result: Result<Exit, Failure>) -> ExitCode {
    let exit = result.unwrap_or_else(|failure| {
        terminal::error(&failure);
        match failure.kind {
            Kind::InvalidSettings | Kind::InvalidPayload | Kind::InvalidArgument => Exit::Usage,
            _ => Exit::Failed,
        }
    });
    ExitCode::from(exit as u8)
}

/// With `-o json`, for a command that ended before it had a report.
pub fn print_ending(result: &Result<Exit, Failure>) {
    let errors = Vec::from_iter(result.as_ref().err());
    let is_declined = *result == Ok(Exit::Declined);
    let ending = serde_json::json!({"version": env!("CARGO_PKG_VERSION"), "declined": is_declined, "errors": errors});
    // The exit code already says what went wrong.
    let _ = terminal::print_json(&ending);
}

fn list_nodes() -> String {
    format!("List them with `{}`", kubectl("get nodes"))
}

pub fn deadline(settings: &Settings) -> Deadline {
    Deadline::after(WORKING_TIME + settings.max_wait.unwrap_or_default().unsigned_abs())
}

pub fn default_to_own_kubeconfig(env: &mut Environment) -> Result<(), Failure> {
    if let (None, Some(home)) = (Settings::read(env)?.kubeconfig, std::env::home_dir()) {
        env.set(settings::KUBECONFIG, &home.join(".kube/config").to_string_lossy());
    }
    Ok(())
}

/// Takes `NAME` or, as kubectl prints it, `node/NAME`.
pub fn node_name(argument: &str) -> Result<&str, Failure> {
    let name = argument.trim().trim_start_matches("node/");
    let invalid =
        || Failure::new(Kind::InvalidArgument, format!("\"{}\" is not a Node name", excerpt(name, 80)), list_nodes());
    is_dns_name(name).then_some(name).ok_or_else(invalid)
}

pub fn no_such_node(name: &str) -> Failure {
    Failure::new(Kind::InvalidArgument, format!("There is no Node {name}"), list_nodes())
}
