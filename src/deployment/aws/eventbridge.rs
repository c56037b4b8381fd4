//! The rules that invoke a function, directly or through its queue. Only the CLI reads these.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::call::{AwsCall, AwsResult};
use super::lambda::{Deployed, queues};
use crate::aws::Aws;
use crate::aws::service::Service;
use crate::net::Deadline;

#[derive(Clone, Debug)]
pub struct Wiring {
    pub sweep: AwsResult<Link>,
    pub event: AwsResult<Link>,
}

/// With the rule's name. Of several rules, the greatest counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    Missing,
    Disabled(String),
    /// It is enabled, and its pattern has more than we understand.
    Unclear(String),
    Enabled(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Rule {
    name: String,
    state: String,
    schedule_expression: Option<String>,
    event_pattern: Option<String>,
}

impl Rule {
    fn link(&self, is_delivered: bool) -> Link {
        match is_delivered && self.state.starts_with("ENABLED") {
            true if self.is_a_schedule() || self.takes_terminations() == Some(true) => Link::Enabled(self.name.clone()),
            true => Link::Unclear(self.name.clone()),
            false => Link::Disabled(self.name.clone()),
        }
    }

    fn is_a_schedule(&self) -> bool {
        self.schedule_expression.as_ref().is_some_and(|schedule| !schedule.is_empty())
    }

    fn may_take_terminations(&self) -> bool {
        self.takes_terminations() != Some(false)
    }

    /// `None` unless the pattern has only plain values, for fields that every termination has.
    fn takes_terminations(&self) -> Option<bool> {
        let Some(pattern) = self.event_pattern.as_ref().filter(|pattern| !pattern.is_empty()) else {
            return Some(false);
        };
        let mut fields: Map<String, Value> = serde_json::from_str(pattern).ok()?;
        let detail = fields.remove("detail").map_or(Some(Map::new()), |detail| detail.as_object().cloned())?;
        let admits = |(name, values): (&String, &Value)| {
            let wanted = match name.as_str() {
                "source" => "aws.ec2",
                "detail-type" => "EC2 Instance State-change Notification",
                "state" => "terminated",
                _ => return None,
            };
            let values = values.as_array()?;
            let is_listed = values.iter().any(|value| value == wanted);
            (is_listed || values.iter().all(Value::is_string)).then_some(is_listed)
        };
        let answers = Vec::from_iter(fields.iter().chain(&detail).map(admits));
        if answers.contains(&Some(false)) { Some(false) } else { (!answers.contains(&None)).then_some(true) }
    }
}

impl Wiring {
    pub async fn read(aws: &Aws, function: &Deployed, deadline: Deadline) -> Self {
        let direct = match rules(aws, &function.arn, deadline).await {
            Ok(rules) => rules,
            Err(unanswered) => return Self { sweep: Err(unanswered.clone()), event: Err(unanswered) },
        };
        let event = match best(&direct, Rule::may_take_terminations, true) {
            enabled @ Link::Enabled(_) => Ok(enabled),
            direct => through_a_queue(aws, function, deadline).await.map(|queued| queued.max(direct)),
        };
        Self { sweep: Ok(best(&direct, Rule::is_a_schedule, true)), event }
    }

    pub fn is_paused(&self) -> bool {
        let links = || [&self.sweep, &self.event].into_iter().flatten();
        links().any(|link| matches!(link, Link::Disabled(_)))
            && !links().any(|link| matches!(link, Link::Enabled(_) | Link::Unclear(_)))
    }
}

fn best(rules: &[Rule], is_wanted: fn(&Rule) -> bool, is_delivered: bool) -> Link {
    rules.iter().filter(|rule| is_wanted(rule)).map(|rule| rule.link(is_delivered)).max().unwrap_or(Link::Missing)
}

async fn through_a_queue(aws: &Aws, function: &Deployed, deadline: Deadline) -> AwsResult<Link> {
    let mut link = Link::Missing;
    for (queue, is_read) in queues(aws, &function.name, deadline).await? {
        link = link.max(best(&rules(aws, &queue, deadline).await?, Rule::may_take_terminations, is_read));
    }
    Ok(link)
}

async fn rules(aws: &Aws, target: &str, deadline: Deadline) -> AwsResult<Vec<Rule>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Names {
        rule_names: Vec<String>,
    }
    let aws_call = |action| AwsCall::new(aws, Service::Events, action, deadline);
    let names: Names = aws_call("ListRuleNamesByTarget").json("AWSEvents", json!({"TargetArn": target})).await?;
    let mut rules = Vec::new();
    for name in names.rule_names {
        rules.push(aws_call("DescribeRule").json("AWSEvents", json!({"Name": name})).await?);
    }
    Ok(rules)
}
