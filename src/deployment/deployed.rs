//! `--function`: the deployed function's settings, in place of the shell's.

use crate::aws::{Aws, AwsConfig};
use crate::cli::terminal;
use crate::deployment::aws::{Deployed, read_function};
use crate::failure::{Failure, Kind};
use crate::model::Region;
use crate::net::Deadline;
use crate::settings::{self, Environment, Settings};

const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);
const STORED_KUBECONFIG: [&str; 2] = [settings::KUBECONFIG_SECRET, settings::KUBECONFIG_PARAMETER];

/// Takes a name or an ARN, and returns the region in an ARN.
pub fn region_of(function: &str) -> Result<Option<Region>, Failure> {
    let is_plain = function.chars().all(|c| c.is_ascii_alphanumeric() || "-_:$".contains(c));
    match is_plain && (1..=256).contains(&function.len()) {
        true => Ok(Region::of_arn(function)),
        false => Err(Failure::new(Kind::InvalidArgument, "--function is not valid", "Give the function's name or ARN")),
    }
}

pub async fn read(aws: &Aws, function: &str) -> Result<Deployed, Failure> {
    read_function(aws, function, Deadline::after(PATIENCE)).await
}

pub fn variables_of(function: &Deployed) -> Environment {
    let all = function.variables().map(|(name, value)| (name.to_ascii_uppercase(), value.clone()));
    all.filter(|(name, _)| name.starts_with("REAPER_")).collect()
}

/// `env` holds the AWS credentials and region. The kubeconfig stays the operator's own, unless they ask.
pub async fn take_settings(env: &mut Environment, function: &str, with_kubeconfig: bool) -> Result<Deployed, Failure> {
    let aws = Aws::new(AwsConfig::read(env)?)?;
    let found = read(&aws, function).await?;
    let deployed = variables_of(&found);
    let is_keyless = deployed.get(settings::API_AUDIENCE).is_some();
    if is_keyless && with_kubeconfig {
        let cause = format!("The function {function} signs in with its own role, and has no kubeconfig");
        return Err(Failure::new(Kind::InvalidArgument, cause, "Leave out --function-kubeconfig"));
    }
    if !is_keyless && STORED_KUBECONFIG.iter().all(|name| deployed.get(name).is_none()) {
        let cause = format!("The function {function} is not an ec2-node-reaper: it names no kubeconfig");
        return Err(Failure::new(Kind::InvalidArgument, cause, "Check --function"));
    }
    Settings::read(&deployed)
        .map_err(|failure| Failure { message: format!("In the function {function}, {failure}"), ..failure })?;
    // Someone who exported a dry run must not lose it.
    let is_dry_run = Settings::read(env)?.dry_run;
    let connects = |name: &&str| STORED_KUBECONFIG.contains(name) || settings::API.contains(name);
    for name in settings::NAMES.iter().filter(|name| with_kubeconfig || !connects(name)) {
        env.set(name, deployed.get(name).unwrap_or_default());
    }
    if is_dry_run {
        env.set(settings::DRY_RUN, "true");
    }
    if with_kubeconfig {
        env.set(settings::KUBECONFIG, "");
    }
    let whose = if with_kubeconfig { "its" } else { "your own" };
    terminal::note(&format!(
        "Using the settings of the function {function} in {}, and {whose} kubeconfig.",
        aws.config.region
    ));
    Ok(found)
}
