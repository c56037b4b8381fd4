//! A function's alarms, its metric of sweeps, and its log. Only the CLI reads these.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::call::{AwsCall, AwsResult, Members};
use crate::aws::Aws;
use crate::aws::service::Service;
use crate::model::keys::METRICS_NAMESPACE;
use crate::net::Deadline;

/// A search of a log can give pages with nothing on them.
const MOST_LOG_PAGES: usize = 20;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Alarm {
    pub alarm_name: String,
    #[serde(default)]
    pub alarm_arn: String,
    pub actions_enabled: bool,
    pub state_value: String,
    #[serde(default)]
    pub state_reason: String,
    #[serde(default)]
    alarm_actions: Members<String>,
}

impl Alarm {
    pub fn actions(&self) -> &[String] {
        &self.alarm_actions.member
    }
}

/// One minute of `SuccessfulSweeps`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Minute {
    pub timestamp: Timestamp,
    pub maximum: f64,
}

/// What came of one of an alarm's actions.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "PascalCase")]
pub struct Attempt {
    pub timestamp: Timestamp,
    pub history_summary: String,
}

async fn list<T: DeserializeOwned>(
    aws: &Aws,
    action: &str,
    parameters: &[(&str, &str)],
    deadline: Deadline,
) -> AwsResult<Vec<T>> {
    #[derive(Deserialize)]
    struct Reply<T> {
        #[serde(rename = "DescribeAlarmsResult", alias = "GetMetricStatisticsResult")]
        #[serde(alias = "DescribeAlarmHistoryResult")]
        result: Listed<T>,
    }
    #[derive(Deserialize)]
    struct Listed<T> {
        #[serde(rename = "MetricAlarms", alias = "Datapoints", alias = "AlarmHistoryItems")]
        #[serde(default = "Members::default")]
        items: Members<T>,
    }
    let aws_call = AwsCall::new(aws, Service::Monitoring, action, deadline);
    Ok(aws_call.query::<Reply<T>>("2010-08-01", parameters).await?.result.items.member)
}

/// Those of the names that exist.
pub async fn alarms(aws: &Aws, names: &[String], deadline: Deadline) -> AwsResult<Vec<Alarm>> {
    let keys = Vec::from_iter((1..=names.len()).map(|n| format!("AlarmNames.member.{n}")));
    let parameters = Vec::from_iter(keys.iter().zip(names).map(|(key, name)| (key.as_str(), name.as_str())));
    list(aws, "DescribeAlarms", &parameters, deadline).await
}

pub async fn sweeps(aws: &Aws, function: &str, span: [Timestamp; 2], deadline: Deadline) -> AwsResult<Vec<Minute>> {
    let [start, end] = span.map(|time| format!("{time:.0}"));
    let parameters = [
        ("Namespace", METRICS_NAMESPACE),
        ("MetricName", "SuccessfulSweeps"),
        ("Dimensions.member.1.Name", "FunctionName"),
        ("Dimensions.member.1.Value", function),
        ("Statistics.member.1", "Maximum"),
        ("Period", "60"),
        ("StartTime", &start),
        ("EndTime", &end),
    ];
    list(aws, "GetMetricStatistics", &parameters, deadline).await
}

/// The latest first.
pub async fn alarm_attempts(aws: &Aws, alarm: &str, deadline: Deadline) -> AwsResult<Vec<Attempt>> {
    let parameters = [("AlarmName", alarm), ("HistoryItemType", "Action"), ("ScanBy", "TimestampDescending")];
    list(aws, "DescribeAlarmHistory", &parameters, deadline).await
}

pub async fn set_alarm_state(aws: &Aws, alarm: &str, state: &str, reason: &str, deadline: Deadline) -> AwsResult<()> {
    let parameters = [("AlarmName", alarm), ("StateValue", state), ("StateReason", reason)];
    let aws_call = AwsCall::new(aws, Service::Monitoring, "SetAlarmState", deadline);
    aws_call.query::<IgnoredAny>("2010-08-01", &parameters).await.map(drop)
}

/// The lines since then that have `word`, which holds no quote.
pub async fn log_lines(
    aws: &Aws,
    group: &str,
    word: &str,
    since: Timestamp,
    deadline: Deadline,
) -> AwsResult<Vec<String>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Page {
        events: Vec<Line>,
        next_token: Option<String>,
    }
    #[derive(Deserialize)]
    struct Line {
        message: String,
    }
    let aws_call = AwsCall::new(aws, Service::Logs, "FilterLogEvents", deadline);
    let pattern = format!("\"{word}\"");
    let mut request = json!({"logGroupName": group, "filterPattern": pattern, "startTime": since.as_millisecond()});
    let mut lines = Vec::new();
    for _ in 0..MOST_LOG_PAGES {
        let page: Page = aws_call.json("Logs_20140328", request.clone()).await?;
        lines.extend(page.events.into_iter().map(|line| line.message));
        let Some(token) = page.next_token else { return Ok(lines) };
        request["nextToken"] = token.into();
    }
    Err(aws_call.unanswered(crate::aws::client::AwsError::BadReply("paged without end")))
}
