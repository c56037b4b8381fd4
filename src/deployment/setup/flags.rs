//! The template's parameters that `setup`'s flags set, checked before anything is read.

use std::collections::BTreeMap;

use strum::IntoEnumIterator;

use super::inventory::Tags;
use super::parameters::{Parameter, Parameters, spelling};
use crate::cli::args::{Cli, SetupOptions};
use crate::failure::{Failure, Kind};
use crate::model::Topic;
use crate::settings::{self, Environment, Settings};
use crate::text::excerpt;

/// As flags, these are about this command and not about the function.
const OUR_OWN: [&str; 3] = [settings::DRY_RUN, settings::KUBECONFIG_SECRET, settings::KUBECONFIG_PARAMETER];

fn invalid(flag: &str, fix: &str) -> Failure {
    Failure::new(Kind::InvalidArgument, format!("{flag} is not valid"), fix)
}

/// What the user asked for.
#[derive(Default)]
pub struct Given {
    pub name: Option<String>,
    pub parameters: Parameters,
    pub tags: Tags,
    pub keyless: bool,
}

pub fn given(cli: &Cli, options: &SetupOptions) -> Result<Given, Failure> {
    let is_a_name = |name: &String| {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_plain && name.len() <= 50 && name.starts_with(|c: char| c.is_ascii_alphabetic())
    };
    if !options.name.iter().all(is_a_name) {
        return Err(invalid("--name", "Use up to 50 letters, digits and hyphens, starting with a letter"));
    }
    let tags = options.tags.iter().map(|pair| tag(pair)).collect::<Result<_, _>>()?;
    Ok(Given { name: options.name.clone(), parameters: parameters(cli, options)?, tags, keyless: options.keyless })
}

fn tag(pair: &str) -> Result<(String, String), Failure> {
    let is_allowed = |key: &str| !key.is_empty() && !key.starts_with('-') && !key.starts_with("aws:");
    let (key, value) = pair.split_once('=').filter(|(key, _)| is_allowed(key.trim())).ok_or_else(|| {
        invalid("--tag", "Write it as KEY=VALUE, with a key that starts with neither aws: nor a hyphen")
    })?;
    Ok((key.trim().into(), value.trim().into()))
}

fn parameters(cli: &Cli, options: &SetupOptions) -> Result<Parameters, Failure> {
    if cli.connection.function.is_some() {
        return Err(invalid("--function", "For setup, name the stack with --name"));
    }
    let mut given = BTreeMap::new();
    for pair in &options.parameters {
        let (name, value) = pair.split_once('=').ok_or_else(|| invalid("--parameter", "Write it as NAME=VALUE"))?;
        given.extend([parameter(name.trim(), value.trim())?]);
    }
    for (variable, typed) in cli.variables().filter(|(name, _)| name.starts_with("REAPER_") && !OUR_OWN.contains(name))
    {
        let value = setting(variable, typed)?;
        given.extend(Parameter::of_variable(variable).map(|parameter| (parameter, value)));
    }
    let ids = |flag: &str, prefix: &str, text: &str| {
        let ids = Vec::from_iter(text.split([',', ' ']).filter(|id| !id.is_empty()).map(str::to_ascii_lowercase));
        ids.iter()
            .all(|id| settings::api::is_an_id(prefix, id))
            .then(|| ids.join(","))
            .ok_or_else(|| invalid(flag, &format!("Give ids such as {prefix}0a1b2c3d")))
    };
    for (name, flag, prefix, typed) in [
        (Parameter::SubnetIds, "--subnet-ids", "subnet-", &options.subnet_ids),
        (Parameter::SecurityGroupIds, "--security-group-ids", "sg-", &options.security_group_ids),
        (Parameter::ApiSecurityGroupId, "--api-security-group", "sg-", &options.api_security_group),
    ] {
        if let Some(typed) = typed.clone().or_else(|| given.get(&name).cloned()) {
            given.insert(name, ids(flag, prefix, &typed)?);
        }
    }
    if let Some(address) = options.alarm_email.as_deref().map(str::trim) {
        if !address.split_once('@').is_some_and(|(_, domain)| domain.contains('.')) || address.contains([' ', ',']) {
            return Err(invalid("--alarm-email", "Give one address, such as oncall@example.com"));
        }
        given.extend([(Parameter::AlarmEmail, address.into()), (Parameter::AlarmTopicArn, String::new())]);
    }
    if let Some(topic) = options.alarm_topic.as_deref().map(str::trim) {
        Topic::parse(topic).ok_or_else(|| invalid("--alarm-topic", "Give the ARN of a standard SNS topic"))?;
        given.extend([(Parameter::AlarmTopicArn, topic.into()), (Parameter::AlarmEmail, String::new())]);
    }
    given.extend(options.permissions_boundary.iter().map(|arn| (Parameter::PermissionsBoundary, arn.trim().into())));
    Ok(Parameters(given))
}

fn setting(variable: &str, typed: &str) -> Result<String, Failure> {
    let mut env: Environment = [(variable, typed)].into_iter().collect();
    if variable == settings::FIND_SERVERS {
        // That setting is refused without a VPC, which is found later.
        env.set(settings::VPC, "vpc-00000000");
    }
    Ok(spelling(variable, typed, &Settings::read(&env)?))
}

fn parameter(name: &str, value: &str) -> Result<(Parameter, String), Failure> {
    let parameter: Parameter = name.parse().map_err(|_| {
        let others = Vec::from_iter(Parameter::iter().filter(|it| it.variable().is_none()).map(|it| it.to_string()));
        let fix = format!("Use a setting's, such as DryRun, or one of {}", others.join(", "));
        Failure::new(Kind::InvalidArgument, format!("The template has no parameter {}", excerpt(name, 64)), fix)
    })?;
    Ok((parameter, parameter.variable().map_or_else(|| Ok(value.into()), |variable| setting(variable, value))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_parameter_of_the_template_can_be_given() {
        let template = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/template.yaml")).unwrap();
        let section = template.split("\nParameters:\n").nth(1).unwrap().split("\n\n").next().unwrap();
        let names = Vec::from_iter(section.lines().filter_map(|line| line.strip_prefix("  ")?.strip_suffix(':')));
        assert_eq!(names.len(), Parameter::iter().count());
        for name in names {
            assert_eq!(parameter(&name.to_lowercase(), "").unwrap().0.to_string(), name);
        }
        assert!(settings::NAMES.iter().all(|variable| Parameter::of_variable(variable).is_some()));
        assert_eq!(parameter("DryRun", "Yes").unwrap().1, "true");
        assert_eq!(parameter("StrandedAfter", "300").unwrap().1, "5m");
        assert_eq!(parameter("Grace", "PT3M").unwrap().1, "180s");
    }
}
