//! Reading a kubeconfig as people have it. No error here may quote any part of one.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, Cluster, Context, Kubeconfig};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::options::DuplicateKeyPolicy;

use super::usable::{REMAKE, invalid};
use crate::failure::Failure;
use crate::text::decode;

pub const SIZE_LIMIT: usize = 4 << 20;
/// Enough for about 2,000 clusters with their users and contexts.
const MOST_VALUES: usize = 120_000;
const SWITCHES: [&str; 3] = ["insecure-skip-tls-verify", "disable-compression", "provideClusterInfo"];

pub fn parse(bytes: &[u8]) -> Result<Kubeconfig, Failure> {
    if bytes.len() > SIZE_LIMIT {
        return Err(invalid(&format!("is larger than {} MiB", SIZE_LIMIT >> 20), REMAKE));
    }
    let text = decode(bytes).ok_or_else(|| invalid("is not text", "Save it as UTF-8"))?;
    let text = only_json_value(&text).unwrap_or(text);
    let text = from_base64(&text).unwrap_or(text);
    // A parser's own message quotes the lines around the fault, which can be the key.
    let unreadable = |line: Option<u64>| {
        let place = line.map(|line| format!(" (near line {line})")).unwrap_or_default();
        let fix = "Check it with `kubectl config view`; if it was pasted, its line breaks may be lost";
        invalid(&format!("is not valid YAML or JSON of kind Config{place}"), fix)
    };
    // Aliases could otherwise blow a small secret up beyond the function's memory.
    let budget = serde_saphyr::budget! { max_nodes: (text.len() / 2).clamp(1000, MOST_VALUES) };
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins, budget: budget };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&text, options)
        .map_err(|error| unreadable(error.location().map(|at| at.line())))?;
    let merge = |merged: Kubeconfig, document| merged.merge(as_kubectl_reads(document)?).ok();
    documents.into_iter().try_fold(Kubeconfig::default(), merge).ok_or_else(|| unreadable(None))
}

/// kubectl checks only the entries in use, so one that kube cannot read is emptied rather than refused.
fn as_kubectl_reads(mut document: Value) -> Option<Kubeconfig> {
    unset_empty_values(&mut document);
    let fields = document.as_object_mut()?;
    fields.retain(|field, _| !matches!(field.as_str(), "preferences" | "extensions"));
    let lists = [
        ("clusters", "cluster", is::<Cluster> as fn(&Value) -> bool),
        ("users", "user", is::<AuthInfo>),
        ("contexts", "context", is::<Context>),
    ];
    for (list, body, is_readable) in lists {
        for entry in fields.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            unset_empty_values(entry);
            let entry = entry.as_object_mut()?;
            entry.retain(|field, value| field != body || is_readable(value));
            entry.entry("name").or_insert("".into());
        }
    }
    serde_json::from_value(document).ok()
}

fn is<T: DeserializeOwned>(value: &Value) -> bool {
    T::deserialize(value).is_ok()
}

/// It stops at lists: an empty argument or variable of an exec plugin is meant. What YAML took for a number is text.
fn unset_empty_values(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null() && *value != "");
            let others = fields.iter_mut().filter(|(field, _)| !SWITCHES.contains(&field.as_str()));
            others.for_each(|(_, value)| unset_empty_values(value));
        }
        Value::Number(_) | Value::Bool(_) => *value = value.to_string().into(),
        _ => {}
    }
}

/// The Secrets Manager console stores `{"some-key": "the value"}`.
fn only_json_value(text: &str) -> Option<String> {
    let mut pairs: std::collections::BTreeMap<String, String> = serde_json::from_str(text).ok()?;
    pairs.pop_first().filter(|_| pairs.is_empty()).map(|(_, value)| value)
}

fn from_base64(text: &str) -> Option<String> {
    decode(&BASE64_STANDARD.decode(without_whitespace(text)).ok()?)
}

pub fn without_whitespace(text: &str) -> String {
    text.split_whitespace().collect()
}
