//! The template's parameters that `setup`'s flags set, checked before anything is read.

use super::parameters::PARAMETERS;
use super::parameters::Parameters;
use super::parameters::parameter_for;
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

pub fn given(cli: &Cli, options: &SetupOptions) -> Result<Parameters, Failure> {
    let name = &options.name;
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if !(is_plain && name.len() <= 50 && name.starts_with(|c: char| c.is_ascii_alphabetic())) {
        return Err(invalid("--name", "Use up to 50 letters, digits and hyphens, starting with a letter"));
    }
    if cli.connection.function.is_some() {
        return Err(invalid("--function", "For setup, name the stack with --name"));
    }
    let mut given = Parameters::new();
    for pair in &options.parameters {
        let (name, value) = pair.split_once('=').ok_or_else(|| invalid("--parameter", "Write it as NAME=VALUE"))?;
        given.extend([parameter(name.trim(), value.trim())?]);
    }
    for (variable, typed) in cli.variables().filter(|(name, _)| name.starts_with("REAPER_") && !OUR_OWN.contains(name))
    {
        given.extend([setting(variable, typed)?]);
    }
    let ids = |flag: &str, prefix: &str, text: &str| {
        let ids = Vec::from_iter(text.split([',', ' ']).filter(|id| !id.is_empty()).map(str::to_ascii_lowercase));
        let is_an_id = |id: &String| {
            let digits = id.strip_prefix(prefix).unwrap_or_default();
            matches!(digits.len(), 8 | 17) && digits.bytes().all(|b| b.is_ascii_hexdigit())
        };
        ids.iter()
            .all(is_an_id)
            .then(|| ids.join(","))
            .ok_or_else(|| invalid(flag, &format!("Give ids such as {prefix}0a1b2c3d")))
    };
    for (name, flag, prefix, typed) in [
        ("SubnetIds", "--subnet-ids", "subnet-", &options.subnet_ids),
        ("SecurityGroupIds", "--security-group-ids", "sg-", &options.security_group_ids),
        ("ApiSecurityGroupId", "--api-security-group", "sg-", &options.api_security_group),
    ] {
        if let Some(typed) = typed.clone().or_else(|| given.get(name).cloned()) {
            given.insert(name.into(), ids(flag, prefix, &typed)?);
        }
    }
    if let Some(address) = options.alarm_email.as_deref().map(str::trim) {
        if !address.split_once('@').is_some_and(|(_, domain)| domain.contains('.')) || address.contains([' ', ',']) {
            return Err(invalid("--alarm-email", "Give one address, such as oncall@example.com"));
        }
        given.extend([("AlarmEmail".into(), address.into()), ("AlarmTopicArn".into(), String::new())]);
    }
    if let Some(topic) = options.alarm_topic.as_deref().map(str::trim) {
        Topic::parse(topic).ok_or_else(|| invalid("--alarm-topic", "Give the ARN of a standard SNS topic"))?;
        given.extend([("AlarmTopicArn".into(), topic.into()), ("AlarmEmail".into(), String::new())]);
    }
    Ok(given)
}

fn setting(variable: &str, typed: &str) -> Result<(String, String), Failure> {
    let env: Environment = [(variable, typed)].into_iter().collect();
    Ok(parameter_for(variable, typed, &Settings::read(&env)?))
}

fn parameter(name: &str, value: &str) -> Result<(String, String), Failure> {
    let spells = |variable: &&str| variable["REAPER_".len()..].replace('_', "").eq_ignore_ascii_case(name);
    match (settings::NAMES.into_iter().find(spells), PARAMETERS.iter().find(|it| it.eq_ignore_ascii_case(name))) {
        (Some(variable), _) => setting(variable, value),
        (_, Some(known)) => Ok((known.to_string(), value.into())),
        _ => Err(Failure::new(
            Kind::InvalidArgument,
            format!("The template has no parameter {}", excerpt(name, 64)),
            format!("Use a setting's, such as DryRun, or one of {}", PARAMETERS.join(", ")),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_parameter_of_the_template_can_be_given() {
        let template = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/template.yaml")).unwrap();
        let section = template.split("\nParameters:\n").nth(1).unwrap().split("\n\n").next().unwrap();
        let names = Vec::from_iter(section.lines().filter_map(|line| line.strip_prefix("  ")?.strip_suffix(':')));
        assert_eq!(names.len(), settings::NAMES.len() + PARAMETERS.len());
        for name in names {
            assert_eq!(parameter(&name.to_lowercase(), "").unwrap().0, name);
        }
        assert_eq!(parameter("DryRun", "Yes").unwrap().1, "true");
        assert_eq!(parameter("StrandedAfter", "300").unwrap().1, "5m");
        assert_eq!(parameter("Grace", "PT3M").unwrap().1, "180s");
    }
}
