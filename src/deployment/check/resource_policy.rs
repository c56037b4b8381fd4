//! Does a topic's or a key's policy let CloudWatch act for an alarm? What we cannot judge is never "allowed".

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Denied,
    Unsure,
    Allowed,
}

impl Access {
    fn of(holds: bool) -> Self {
        if holds { Self::Allowed } else { Self::Denied }
    }

    fn opposite(self) -> Self {
        if self == Self::Unsure { self } else { Self::of(self == Self::Denied) }
    }
}

pub fn access(policy: &str, action: &str, alarm_arn: &str) -> Access {
    let Ok(policy) = serde_json::from_str::<Value>(policy) else { return Access::Unsure };
    let strongest = |effect: &str| {
        let statements = each(&policy["Statement"]).filter(|statement| statement["Effect"] == effect);
        statements.map(|statement| applies(statement, action, alarm_arn)).max().unwrap_or(Access::Denied)
    };
    strongest("Allow").min(strongest("Deny").opposite())
}

/// A policy may give one value where it could give a list.
fn each(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter()
}

fn applies(statement: &Value, action: &str, alarm_arn: &str) -> Access {
    let part = |name: &str, names: &dyn Fn(&Value) -> bool| match statement.get(format!("Not{name}")) {
        Some(excepted) => !names(excepted),
        None => names(&statement[name]),
    };
    let names_cloudwatch = |principal: &Value| {
        principal == "*"
            || each(&principal["AWS"]).any(|it| it == "*")
            || each(&principal["Service"]).any(|it| it == "cloudwatch.amazonaws.com")
    };
    let names_action = |actions: &Value| {
        each(actions).filter_map(Value::as_str).any(|it| is_like(&action.to_lowercase(), &it.to_lowercase()))
    };
    let operators = statement["Condition"].as_object().into_iter().flatten();
    let conditions = operators.flat_map(|(operator, keys)| {
        keys.as_object().into_iter().flatten().map(move |(key, values)| holds(operator, key, values, alarm_arn))
    });
    conditions.fold(Access::of(part("Principal", &names_cloudwatch) && part("Action", &names_action)), Access::min)
}

fn holds(operator: &str, key: &str, values: &Value, alarm_arn: &str) -> Access {
    let actual = match key.to_lowercase().as_str() {
        "aws:sourceowner" | "aws:sourceaccount" => alarm_arn.split(':').nth(4),
        "aws:sourcearn" => Some(alarm_arn),
        "aws:securetransport" => Some("true"),
        _ => None,
    };
    let Some(actual) = actual else { return Access::Unsure };
    let mut wanted = each(values).map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into));
    let matches = match operator.trim_end_matches("IfExists").replace("Not", "").as_str() {
        "StringEquals" | "Bool" => wanted.any(|it| it == actual),
        "StringLike" | "ArnLike" | "ArnEquals" => wanted.any(|it| is_like(actual, &it)),
        _ => return Access::Unsure,
    };
    Access::of(matches != operator.contains("Not"))
}

/// IAM's wildcards: `*` for any text, and `?` for one character.
fn is_like(text: &str, pattern: &str) -> bool {
    let text = text.as_bytes();
    // Whether the pattern so far matches the text's first n bytes.
    let mut matched = Vec::from_iter((0..=text.len()).map(|n| n == 0));
    for wanted in pattern.bytes() {
        matched = Vec::from_iter((0..=text.len()).map(|n| match wanted {
            b'*' => matched[..=n].contains(&true),
            _ => n > 0 && matched[n - 1] && [text[n - 1], b'?'].contains(&wanted),
        }));
    }
    matched[text.len()]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Access::*;
    use super::*;

    const ALARM: &str = "arn:aws:cloudwatch:eu-west-1:111122223333:alarm:reaper-stranded";

    fn statement(changes: Value) -> Value {
        let mut statement =
            json!({"Effect": "Allow", "Principal": {"Service": ["cloudwatch.amazonaws.com"]}, "Action": "SNS:Publish"});
        changes.as_object().unwrap().iter().for_each(|(key, value)| statement[key] = value.clone());
        statement
    }

    #[test]
    fn a_grant_counts_only_if_it_names_cloudwatch_the_action_and_this_alarm() {
        let when = |operator: &str, key: &str, value: &str| json!({"Condition": {operator: {key: value}}});
        for (changes, expected) in [
            (json!({}), Allowed),
            (json!({"Principal": "*", "Action": ["sns:Get*", "sns:Pub?i*"]}), Allowed),
            (json!({"Principal": {"AWS": "arn:aws:iam::111122223333:root"}}), Denied),
            (json!({"Principal": {"Service": "events.amazonaws.com"}}), Denied),
            (json!({"Action": "sns:Subscribe"}), Denied),
            (json!({"NotAction": "sns:P*"}), Denied),
            (when("StringEquals", "AWS:SourceOwner", "111122223333"), Allowed),
            (when("StringEquals", "aws:SourceAccount", "999999999999"), Denied),
            (when("ArnLike", "aws:SourceArn", "arn:aws:cloudwatch:*:111122223333:alarm:reaper-*"), Allowed),
            (when("ArnLike", "aws:SourceArn", "arn:aws:cloudwatch:*:111122223333:alarm:web-*"), Denied),
            (when("StringEquals", "aws:SourceOrgID", "o-1"), Unsure),
            (when("Null", "aws:SourceArn", "false"), Unsure),
        ] {
            let policy = json!({"Statement": statement(changes)}).to_string();
            assert_eq!(access(&policy, "sns:Publish", ALARM), expected, "{policy}");
        }
    }

    #[test]
    fn a_denial_beats_a_grant_and_what_cannot_be_read_is_unsure() {
        for (condition, expected) in [
            (json!({}), Denied),
            (json!({"Bool": {"aws:SecureTransport": false}}), Allowed),
            (json!({"StringNotEqualsIfExists": {"aws:SourceAccount": "111122223333"}}), Allowed),
            (json!({"StringNotEquals": {"aws:SourceVpce": "vpce-1"}}), Unsure),
        ] {
            let denial = statement(json!({"Effect": "Deny", "Principal": "*", "Condition": condition}));
            let policy = json!({"Statement": [statement(json!({})), denial]}).to_string();
            assert_eq!(access(&policy, "sns:Publish", ALARM), expected, "{policy}");
        }
        assert_eq!(access("", "sns:Publish", ALARM), Unsure);
    }
}
