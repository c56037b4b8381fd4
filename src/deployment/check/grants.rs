//! Does a topic's or a key's policy let CloudWatch act? We answer only where that is plain to see.

use serde_json::{Value, json};

const CLOUDWATCH: &str = "cloudwatch.amazonaws.com";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grant {
    Absent,
    Unclear,
    Present,
}

pub fn grant(policy: &str, action: &str, resource: &str, alarm_arn: &str) -> Grant {
    let Ok(policy) = serde_json::from_str::<Value>(policy) else { return Grant::Unclear };
    let statements = each(&policy["Statement"]);
    if statements.iter().any(|statement| statement["Effect"] != "Allow") {
        return Grant::Unclear;
    }
    statements.iter().map(|statement| grant_by(statement, action, resource, alarm_arn)).max().unwrap_or(Grant::Absent)
}

/// A policy may give one value where it could give a list.
fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn grant_by(statement: &Value, action: &str, resource: &str, alarm_arn: &str) -> Grant {
    let (principal, service) = (&statement["Principal"], action.split(':').next().unwrap_or_default());
    let is_for_anyone = principal == "*" || each(&principal["AWS"]).contains(&json!("*"));
    let who = match principal {
        _ if is_for_anyone || each(&principal["Service"]).contains(&json!(CLOUDWATCH)) => Grant::Present,
        Value::Object(_) => Grant::Absent,
        _ => Grant::Unclear,
    };
    let what = names(&statement["Action"], &[action, &format!("{action}*"), &format!("{service}:*"), "*"]);
    let account = alarm_arn.split(':').nth(4).unwrap_or_default();
    // SNS's default policy has the first of these, and AWS's guide the others.
    let usual = [
        Value::Null,
        json!({"stringequals": {"aws:sourceowner": account}}),
        json!({"stringequals": {"aws:sourceaccount": account}}),
    ];
    let condition = statement["Condition"].to_string().to_ascii_lowercase().parse::<Value>();
    let when = if condition.is_ok_and(|it| usual.contains(&it)) { Grant::Present } else { Grant::Unclear };
    who.min(what).min(names(&statement["Resource"], &[resource, "*"])).min(when)
}

/// Any other wildcard, or a missing field, is not for us to judge.
fn names(field: &Value, spellings: &[&str]) -> Grant {
    let judge = |value: &Value| match value.as_str() {
        Some(text) if spellings.iter().any(|it| it.eq_ignore_ascii_case(text)) => Grant::Present,
        Some(text) if !text.contains(['*', '?', '$']) => Grant::Absent,
        _ => Grant::Unclear,
    };
    each(field).iter().map(judge).max().unwrap_or(Grant::Absent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_plain_is_present_or_absent() {
        let (topic, alarm) = ("arn:aws:sns:r:111:pages", "arn:aws:cloudwatch:r:111:alarm:a");
        let plain = json!({"Effect": "Allow", "Principal": {"Service": CLOUDWATCH}, "Action": "SNS:Publish", "Resource": topic});
        for (field, value, expected) in [
            ("Sid", json!("plain"), Grant::Present),
            ("Principal", json!({"AWS": "*"}), Grant::Present),
            ("Condition", json!({"StringEquals": {"AWS:SourceOwner": "111"}}), Grant::Present),
            ("Principal", json!({"Service": "events.amazonaws.com"}), Grant::Absent),
            ("Resource", json!("arn:aws:sns:r:111:other"), Grant::Absent),
            ("Action", json!(["sns:Subscribe"]), Grant::Absent),
            ("Resource", json!("arn:aws:sns:r:111:p*"), Grant::Unclear),
            ("Condition", json!({"StringEquals": {"AWS:SourceOwner": "222"}}), Grant::Unclear),
            ("Principal", Value::Null, Grant::Unclear),
            ("Effect", json!("Deny"), Grant::Unclear),
        ] {
            let mut statement = plain.clone();
            statement[field] = value;
            assert_eq!(
                grant(&json!({"Statement": statement}).to_string(), "sns:Publish", topic, alarm),
                expected,
                "{statement}"
            );
        }
    }
}
