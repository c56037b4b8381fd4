//! The template's parameters, and the same as a Terraform module block.

use std::collections::BTreeMap;

use serde::Serialize;
use strum::IntoEnumIterator;

use super::inventory::Tags;
use crate::settings::{self, Settings};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, strum::EnumString, strum::EnumIter,
)]
#[strum(ascii_case_insensitive)]
#[expect(clippy::enum_variant_names, reason = "the names are the template's")]
pub enum Parameter {
    Adopt,
    AlarmEmail,
    AlarmTopicArn,
    ApiAudience,
    ApiCa,
    ApiPort,
    ApiSecurityGroupId,
    ApiServer,
    ApiTlsName,
    Architecture,
    ClusterTag,
    DryRun,
    DualStack,
    EventDelivery,
    Evict,
    FindServers,
    ForgottenLimit,
    Grace,
    KmsKeyArn,
    KubeconfigParameter,
    KubeconfigSecret,
    LocalVolumes,
    LogLevel,
    LogRetentionDays,
    MaxWait,
    MemorySize,
    NotifyTopic,
    Paused,
    PermissionsBoundary,
    QueueConcurrency,
    Release,
    ReservedConcurrency,
    SecurityGroupIds,
    SecurityGroupVpc,
    Selector,
    Stopped,
    StrandedAfter,
    SubnetIds,
    TicketTopicArn,
    Timeout,
    Vpc,
}

impl Parameter {
    /// Those that decide where the function runs, and what admits it.
    pub const NETWORK: [Self; 6] = [
        Self::SubnetIds,
        Self::SecurityGroupIds,
        Self::SecurityGroupVpc,
        Self::ApiSecurityGroupId,
        Self::ApiPort,
        Self::DualStack,
    ];
    pub const STORE: [Self; 3] = [Self::KubeconfigSecret, Self::KubeconfigParameter, Self::KmsKeyArn];
    const LISTS: [Self; 4] = [Self::ApiServer, Self::SecurityGroupIds, Self::SubnetIds, Self::Vpc];

    fn snake_case(self) -> String {
        let spell = |c: char| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase());
        self.to_string().chars().flat_map(spell).skip(1).collect()
    }

    /// The setting that it becomes, if it is one.
    pub fn variable(self) -> Option<&'static str> {
        let name = format!("REAPER_{}", self.snake_case().to_uppercase());
        settings::NAMES.into_iter().find(|variable| *variable == name)
    }

    pub fn of_variable(variable: &str) -> Option<Self> {
        Self::iter().find(|parameter| parameter.variable() == Some(variable))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Parameters(pub BTreeMap<Parameter, String>);

impl Parameters {
    pub fn get(&self, parameter: Parameter) -> &str {
        self.0.get(&parameter).map_or("", String::as_str)
    }

    pub fn has(&self, parameter: Parameter) -> bool {
        !self.get(parameter).is_empty()
    }

    /// Also if it is set to nothing.
    pub fn mentions(&self, parameter: Parameter) -> bool {
        self.0.contains_key(&parameter)
    }

    pub fn is_on(&self, parameter: Parameter) -> bool {
        self.get(parameter) == "true"
    }

    pub fn list(&self, parameter: Parameter) -> Vec<String> {
        self.get(parameter).split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
    }

    pub fn set(&mut self, parameter: Parameter, value: impl ToString) {
        self.0.insert(parameter, value.to_string());
    }

    pub fn with(&self, later: &Self) -> Self {
        Self(self.0.clone().into_iter().chain(later.0.clone()).collect())
    }

    /// The name of the secret or the parameter that holds the kubeconfig, or nothing.
    pub fn store(&self) -> String {
        self.get(Parameter::KubeconfigSecret).to_owned() + self.get(Parameter::KubeconfigParameter)
    }

    pub fn without_a_store(&self) -> Self {
        self.with(&Self(Parameter::STORE.map(|parameter| (parameter, String::new())).into()))
    }

    /// The function's variables, but for those that give it a credential.
    pub fn variables(&self) -> BTreeMap<&'static str, String> {
        let plain =
            self.0.iter().filter(|(name, _)| !Parameter::STORE.contains(name) && **name != Parameter::ApiAudience);
        plain.filter_map(|(name, value)| Some((name.variable()?, value.clone()))).collect()
    }
}

/// A setting's value in the one spelling that the template takes.
pub fn spelling(variable: &str, typed: &str, read: &Settings) -> String {
    match variable {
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
        settings::FIND_SERVERS => read.api.search.iter().map(|search| search.filter.to_string()).collect(),
        _ => typed.trim().into(),
    }
}

pub fn terraform_block(name: &str, parameters: &Parameters, tags: &Tags) -> String {
    // JSON's escapes are HCL's, which also has templates.
    let text = |value: &str| serde_json::json!(value).to_string().replace("${", "$${").replace("%{", "%%{");
    let architecture = parameters.0.get(&Parameter::Architecture).map_or("x86_64", String::as_str);
    let mut lines = vec![
        ("source".to_owned(), text("./ec2-node-reaper-deploy/infra/terraform")),
        ("package".into(), text(&format!("./ec2-node-reaper-deploy/ec2-node-reaper-lambda-{architecture}.zip"))),
        ("name".into(), text(name)),
    ];
    for (parameter, value) in parameters.0.iter().filter(|(_, value)| !value.is_empty()) {
        let value = match value.as_str() {
            list if Parameter::LISTS.contains(parameter) => {
                format!("[{}]", Vec::from_iter(list.split(',').map(|item| text(item.trim()))).join(", "))
            }
            "true" | "false" => value.clone(),
            _ => text(value),
        };
        lines.push((parameter.snake_case(), value));
    }
    if !tags.is_empty() {
        let pairs = Vec::from_iter(tags.iter().map(|(key, value)| format!("{} = {}", text(key), text(value))));
        lines.push(("tags".into(), format!("{{ {} }}", pairs.join(", "))));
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
        let parameters = [
            (Parameter::ClusterTag, r#"a="${file("x")}%{if}"#),
            (Parameter::SubnetIds, "subnet-1,subnet-2"),
            (Parameter::Selector, ""),
        ];
        let block = terraform_block(
            "my-stack",
            &Parameters(parameters.map(|(name, value)| (name, value.into())).into()),
            &Tags::new(),
        );
        assert!(block.starts_with("module \"my_stack\" {\n") && !block.contains("selector"), "{block}");
        assert!(block.contains(r#"  cluster_tag = "a=\"$${file(\"x\")}%%{if}""#), "{block}");
        assert!(block.contains(r#"  subnet_ids  = ["subnet-1", "subnet-2"]"#), "{block}");
    }
}
