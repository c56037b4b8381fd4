//! The template's parameters, and the same as a Terraform module block.

use std::collections::BTreeMap;

use crate::settings::{self, Settings};

pub type Parameters = BTreeMap<String, String>;

/// All but those that are a setting by another spelling.
pub const PARAMETERS: [&str; 19] = [
    "AlarmEmail",
    "AlarmTopicArn",
    "ApiPort",
    "ApiSecurityGroupId",
    "Architecture",
    "DualStack",
    "EventDelivery",
    "KmsKeyArn",
    "LogLevel",
    "LogRetentionDays",
    "MemorySize",
    "Paused",
    "QueueConcurrency",
    "ReservedConcurrency",
    "SecurityGroupIds",
    "SecurityGroupVpc",
    "SubnetIds",
    "TicketTopicArn",
    "Timeout",
];
const LISTS: [&str; 4] = ["ApiServer", "SecurityGroupIds", "SubnetIds", "Vpc"];

/// A setting's parameter, and its value in the one spelling that the template takes.
pub fn parameter_for(variable: &str, typed: &str, read: &Settings) -> (String, String) {
    let capitalised = |word: &str| word[..1].to_owned() + &word[1..].to_lowercase();
    let name = variable.split('_').skip(1).map(capitalised).collect();
    let value = match variable {
        settings::GRACE => format!("{}s", read.grace.as_secs()),
        // The template knows its default by this spelling.
        settings::STRANDED_AFTER if read.stranded_after.as_secs() % 60 == 0 => {
            format!("{}m", read.stranded_after.as_mins())
        }
        settings::STRANDED_AFTER => format!("{}s", read.stranded_after.as_secs()),
        settings::MAX_WAIT => read.max_wait.map(|wait| format!("{}s", wait.as_secs())).unwrap_or_default(),
        settings::FORGOTTEN_LIMIT => read.forgotten_limit.to_string(),
        settings::RELEASE => read.release.to_string(),
        settings::STOPPED => read.stopped.to_string(),
        settings::DRY_RUN => read.dry_run.to_string(),
        settings::EVICT => read.evict.to_string(),
        settings::LOCAL_VOLUMES => read.local_volumes.to_string(),
        settings::ADOPT => read.adopt.to_string(),
        settings::VPC => read.vpcs.join(","),
        settings::API_CA => read.api.authority.clone().unwrap_or_default(),
        settings::API_SERVER => {
            Vec::from_iter(read.api.servers.iter().map(|url| url.as_str().trim_end_matches('/'))).join(",")
        }
        _ => typed.trim().into(),
    };
    (name, value)
}

pub fn terraform_block(name: &str, parameters: &Parameters) -> String {
    // JSON's escapes are HCL's, which also has templates.
    let text = |value: &str| serde_json::json!(value).to_string().replace("${", "$${").replace("%{", "%%{");
    let architecture = parameters.get("Architecture").map_or("x86_64", String::as_str);
    let mut lines = vec![
        ("source".to_owned(), text("./ec2-node-reaper-deploy/infra/terraform")),
        ("package".into(), text(&format!("./ec2-node-reaper-deploy/ec2-node-reaper-lambda-{architecture}.zip"))),
        ("name".into(), text(name)),
    ];
    for (parameter, value) in parameters.iter().filter(|(_, value)| !value.is_empty()) {
        let letters =
            parameter.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase()));
        let value = match value.as_str() {
            list if LISTS.contains(&parameter.as_str()) => {
                format!("[{}]", Vec::from_iter(list.split(',').map(|item| text(item.trim()))).join(", "))
            }
            "true" | "false" => value.clone(),
            _ => text(value),
        };
        lines.push((letters.skip(1).collect(), value));
    }
    let width = lines.iter().map(|(variable, _)| variable.len()).max().unwrap_or_default();
    let body: String = lines.iter().map(|(variable, value)| format!("  {variable:width$} = {value}\n")).collect();
    format!("module \"{}\" {{\n{body}}}\n", name.replace('-', "_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_a_tag_stays_text_in_terraform() {
        let parameters =
            [("ClusterTag", r#"a="${file("x")}%{if}"#), ("SubnetIds", "subnet-1,subnet-2"), ("Selector", "")];
        let block = terraform_block("my-stack", &parameters.map(|(name, value)| (name.into(), value.into())).into());
        assert!(block.starts_with("module \"my_stack\" {\n") && !block.contains("selector"), "{block}");
        assert!(block.contains(r#"  cluster_tag = "a=\"$${file(\"x\")}%%{if}""#), "{block}");
        assert!(block.contains(r#"  subnet_ids  = ["subnet-1", "subnet-2"]"#), "{block}");
    }
}
