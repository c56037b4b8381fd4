//! A Node's labels, kept only so far as to tell whether it has a given one. As text, those of 5,000 Nodes would not fit.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

/// Its key is secret to the process, so that nobody can make two labels collide.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fingerprint {
    key: u32,
    label: u64,
}

impl Fingerprint {
    pub fn of(key: &str, value: impl Hash) -> Self {
        Self { key: HASHER.hash_one(key) as u32, label: HASHER.hash_one((key, value)) }
    }

    /// The same for all labels with one key.
    pub fn key(self) -> u32 {
        self.key
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(Box<[Fingerprint]>);

impl Labels {
    pub fn of(labels: &BTreeMap<String, String>) -> Self {
        Self(labels.iter().map(|(key, value)| Fingerprint::of(key, value)).collect())
    }

    pub fn contains(&self, label: Fingerprint) -> bool {
        self.0.contains(&label)
    }

    pub fn has_key(&self, key: &str) -> bool {
        let key = Fingerprint::of(key, "").key;
        self.0.iter().any(|label| label.key == key)
    }

    pub fn fingerprints(&self) -> impl ExactSizeIterator<Item = Fingerprint> {
        self.0.iter().copied()
    }
}
