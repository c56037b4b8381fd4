//! `pause` and `resume`: one parameter of the stack, with no files, no cluster and no new token.

use super::parameters::Parameter;
use super::stack::{Stack, tell_reasons};
use super::tools::Tools;
use crate::aws::AwsConfig;
use crate::cli::args::{Asking, Cli};
use crate::cli::command::Exit;
use crate::cli::terminal::note;
use crate::cli::{aws_profile, question};
use crate::deployment::deployed::region_of;
use crate::failure::{Failure, Kind};
use crate::settings::{Environment, Settings};
use crate::shell;

pub async fn run(cli: &Cli, mut env: Environment, pauses: bool, asking: Asking) -> Result<Exit, Failure> {
    let function = cli.connection.function().ok_or_else(|| {
        Failure::new(Kind::InvalidArgument, "No function is named", "Pass --function with the stack's name")
    })?;
    region_of(function)?.iter().for_each(|region| env.set("AWS_REGION", region.as_str()));
    // In an ARN, the name is the seventh part.
    let name = function.split(':').nth(6).unwrap_or(function);
    Tools::require(&["aws"])?;
    let profile = cli.connection.profile.clone();
    aws_profile::resolve(&mut env, profile.as_deref())?;
    let tools = Tools { region: AwsConfig::read(&env)?.region, profile, kubectl_flags: Vec::new() };
    let stack = Stack::read_at_rest(&tools, name).await?.filter(|it| !it.is_foreign() && !it.never_deployed()).ok_or_else(|| {
        let fix = "Check the name and the region. In Terraform, set paused. With cargo-lambda, disable the function's rules";
        Failure::new(Kind::Refused, format!("There is no reaper stack {name} in {}", tools.region), fix)
    })?;
    let (verb, state) = match pauses {
        true => {
            ("Pause", format!("is paused, and its alarms are silent. To resume it, run `{}`", shell::reaper("resume")))
        }
        false => ("Resume", "is not paused".into()),
    };
    if stack.parameters.is_on(Parameter::Paused) != pauses {
        if Settings::read(&env)?.dry_run {
            note("This is a dry run, so nothing was changed.");
            return Ok(Exit::Success);
        }
        if !(asking.yes || question::ask(&format!("{verb} the stack {name} in {}?", tools.region))) {
            return Ok(Exit::Declined);
        }
        update(&tools, &stack, pauses).await?;
    }
    note(&format!("The function {name} {state}."));
    Ok(Exit::Success)
}

async fn update(tools: &Tools, stack: &Stack, pauses: bool) -> Result<(), Failure> {
    let pair = |key: &String| match key.parse() == Ok(Parameter::Paused) {
        true => format!("ParameterKey={key},ParameterValue={pauses}"),
        false => format!("ParameterKey={key},UsePreviousValue=true"),
    };
    let (pairs, began) = (Vec::from_iter(stack.parameter_names.iter().map(pair)), jiff::Timestamp::now());
    let start = ["cloudformation", "update-stack", "--stack-name", &stack.name, "--use-previous-template"];
    let flags = ["--capabilities", "CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND", "--parameters"];
    tools.aws(&Vec::from_iter(start.into_iter().chain(flags).chain(pairs.iter().map(String::as_str)))).await?;
    let result = tools.aws(&["cloudformation", "wait", "stack-update-complete", "--stack-name", &stack.name]).await;
    if result.is_err() {
        tell_reasons(tools, &stack.name, began).await;
    }
    result
}
