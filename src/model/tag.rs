//! The EC2 tag that a cluster's instances carry.

#[derive(Clone, Debug, PartialEq)]
pub struct Tag {
    pub key: String,
    /// `None` takes any.
    pub value: Option<String>,
}

impl Tag {
    /// `KEY` or `KEY=VALUE`, within EC2's limits.
    pub fn parse(text: &str) -> Option<Self> {
        let (key, value) = text.split_once('=').map_or((text, None), |(key, value)| (key.trim(), Some(value.trim())));
        let fits = (1..=128).contains(&key.chars().count()) && value.is_none_or(|value| value.chars().count() <= 256);
        (fits && !text.contains(char::is_control)).then(|| Self { key: key.into(), value: value.map(Into::into) })
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.key == key && self.value.as_ref().is_none_or(|wanted| wanted == value)
    }
}
