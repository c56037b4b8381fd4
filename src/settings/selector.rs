//! Kubernetes label selectors, in kubectl's syntax.
//!
//! We match locally because our taint must also come off Nodes outside the selector.
//! kube can match a selector, but cannot parse one.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::{Expression, SelectorExt};

#[derive(Clone, Debug, Default)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug)]
enum Requirement {
    Text(Expression),
    Number(String, std::cmp::Ordering, i64),
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut inside_set = false;
        let between_requirements = |c| {
            inside_set = c == '(' || (inside_set && c != ')');
            c == ',' && !inside_set
        };
        text.split(between_requirements).map(requirement).collect::<Option<_>>().map(Self)
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }

    /// As few labels as it takes to match. Where any value will do, it is `filler`.
    pub fn example(&self, filler: &str) -> Option<BTreeMap<String, String>> {
        let mut example = BTreeMap::new();
        for key in self.0.iter().map(Requirement::key) {
            let about_it = || self.0.iter().filter(|requirement| requirement.key() == key);
            let values = [filler.into()].into_iter().chain(about_it().flat_map(Requirement::values));
            let mut choices = [BTreeMap::new()].into_iter().chain(values.map(|value| [(key.into(), value)].into()));
            example.extend(choices.find(|labels| about_it().all(|requirement| requirement.matches(labels)))?);
        }
        Some(example)
    }
}

impl Requirement {
    fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        match self {
            Self::Text(expression) => expression.matches(labels),
            Self::Number(key, order, bound) => {
                let value = labels.get(key).and_then(|value| value.parse::<i64>().ok());
                value.is_some_and(|value| value.cmp(bound) == *order)
            }
        }
    }

    fn key(&self) -> &str {
        use Expression::*;
        match self {
            Self::Text(
                In(key, _) | NotIn(key, _) | Equal(key, _) | NotEqual(key, _) | Exists(key) | DoesNotExist(key),
            )
            | Self::Number(key, ..) => key,
        }
    }

    /// Some that it takes.
    fn values(&self) -> Vec<String> {
        match self {
            Self::Text(Expression::Equal(_, value)) => vec![value.clone()],
            Self::Text(Expression::In(_, values)) => values.iter().cloned().collect(),
            Self::Number(_, order, bound) => Vec::from_iter(value(&bound.saturating_add(*order as i64).to_string())),
            Self::Text(_) => Vec::new(),
        }
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    let text = text.trim();
    if let Some(absent) = text.strip_prefix('!') {
        return Some(Requirement::Text(Expression::DoesNotExist(key(absent.trim())?)));
    }
    let end = text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(text.len());
    let (key, rest) = (key(&text[..end])?, text[end..].trim());
    let expression = if rest.is_empty() {
        Expression::Exists(key)
    } else if let Some(text) = rest.strip_prefix("==").or(rest.strip_prefix('=')) {
        Expression::Equal(key, value(text)?)
    } else if let Some(text) = rest.strip_prefix("!=") {
        Expression::NotEqual(key, value(text)?)
    } else if let Some(text) = rest.strip_prefix("in") {
        Expression::In(key, set(text)?)
    } else if let Some(text) = rest.strip_prefix("notin") {
        Expression::NotIn(key, set(text)?)
    } else {
        let bound = value(rest.strip_prefix(['<', '>'])?)?.parse().ok()?;
        let order = if rest.starts_with('<') { std::cmp::Ordering::Less } else { std::cmp::Ordering::Greater };
        return Some(Requirement::Number(key, order, bound));
    };
    Some(Requirement::Text(expression))
}

fn key(text: &str) -> Option<String> {
    let name = match text.split_once('/') {
        Some((prefix, name)) => is_dns_name(prefix).then_some(name)?,
        None => text,
    };
    is_label_text(name).then(|| text.into())
}

fn value(text: &str) -> Option<String> {
    let text = text.trim();
    (text.is_empty() || is_label_text(text)).then(|| text.into())
}

fn set(text: &str) -> Option<BTreeSet<String>> {
    text.trim().strip_prefix('(')?.strip_suffix(')')?.split(',').map(value).collect()
}

fn is_label_text(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

/// The form of a Node's name, and of a label key's prefix.
pub fn is_dns_name(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253
        && text
            .split('.')
            .all(|part| part.starts_with(plain) && part.ends_with(plain) && part.chars().all(|c| plain(c) || c == '-'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::seeded;

    #[test]
    fn each_operator_selects_as_in_kubectl() {
        let labels = [("pool", "web"), ("example.com/rank", "5")];
        let labels = labels.map(|(k, v)| (k.to_string(), v.to_string())).into();
        let selects = |text| Selector::parse(text).expect(text).matches(&labels);
        for text in [
            "pool",
            "!gpu",
            "pool = web",
            "pool==web",
            "gpu!=a",
            "pool in (db, web),gpu notin (a)",
            "example.com/rank>4",
        ] {
            assert!(selects(text), "{text}");
        }
        for text in
            ["gpu", "! pool", "pool=Web", "pool=", "pool,gpu", "pool notin(web)", "example.com/rank<5", "pool>1"]
        {
            assert!(!selects(text), "{text}");
        }
    }

    #[test]
    fn an_example_has_only_the_labels_that_it_needs() {
        let example = |text| Selector::parse(text).unwrap().example("any").map(|labels| format!("{labels:?}"));
        let wide = "a=b,!c,d,e notin (f),g in (h,i),g!=h,n>4,n<9";
        assert_eq!(example(wide).unwrap(), r#"{"a": "b", "d": "any", "g": "i", "n": "5"}"#);
        assert_eq!([example("a,!a"), example("n<0")], [None, None]);
    }

    #[test]
    fn a_mistyped_selector_is_refused_rather_than_widened() {
        for text in
            ["a,", ",a", "a b", "a=b=c", "a in b", "a in (b", "!a=b", "a:b", "a>b", "a=b c", "A/b", "a/b/c", "pool=*"]
        {
            assert!(Selector::parse(text).is_none(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_kube_prints_parses_to_the_same_selection(
            parts in prop::collection::vec((0..6usize, "[ab]", "[xy]", "[xyz]"), 1..4),
            labels in prop::collection::btree_map("[ab]", "[xyz]", 0..3),
        ) {
            let theirs: kube::core::Selector = parts.into_iter().map(|(operator, key, one, two)| match operator {
                0 => Expression::Exists(key),
                1 => Expression::DoesNotExist(key),
                2 => Expression::Equal(key, one),
                3 => Expression::NotEqual(key, one),
                4 => Expression::In(key, [one, two].into()),
                _ => Expression::NotIn(key, [one, two].into()),
            }).collect();
            let ours = Selector::parse(&theirs.to_string()).unwrap();
            prop_assert_eq!(ours.matches(&labels), theirs.matches(&labels));
            prop_assert!(ours.example("w").map_or(!theirs.matches(&labels), |example| theirs.matches(&example)));
        }

        #[test]
        fn no_stray_character_is_accepted(text in "[a-c =!,()<>inot/é*\\n]{0,12}") {
            prop_assert!(Selector::parse(&text).is_none() || !text.contains(['é', '*']));
        }
    }
}
