//! Environment variables as people type them: stray spaces go, and empty means unset.

use std::collections::BTreeMap;

use crate::failure::{Failure, Kind};

#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn of_process() -> Self {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Overrides `name`, in whatever letter case it was set.
    pub fn set(&mut self, name: &str, value: &str) {
        self.0.retain(|existing, _| !existing.eq_ignore_ascii_case(name));
        self.0.insert(name.into(), value.trim().into());
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The error does not repeat the value: a secret may have been pasted in the wrong place.
    pub fn parse<T>(
        &self,
        name: &str,
        accepts: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        let invalid =
            || Failure::new(Kind::InvalidSettings, format!("{name} is not valid"), format!("Set it to {accepts}"));
        self.get(name).map(|value| parse(value).ok_or_else(invalid)).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<bool, Failure> {
        let parse = |text: &str| match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        };
        Ok(self.parse(name, "true or false", parse)?.unwrap_or(false))
    }
}

impl<Name: AsRef<str>, Value: AsRef<str>> FromIterator<(Name, Value)> for Environment {
    fn from_iter<T: IntoIterator<Item = (Name, Value)>>(pairs: T) -> Self {
        let trim = |(name, value): (Name, Value)| (name.as_ref().trim().into(), value.as_ref().trim().into());
        Self(pairs.into_iter().map(trim).collect())
    }
}
