//! Who is behind a run, and what they asked for.

use std::collections::BTreeMap;

use jiff::Timestamp;

/// The settings.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub grace: i64,
    pub releases: bool,
    pub releases_stopped: bool,
    pub evicts: bool,
    pub knows_its_vpc: bool,
    pub forgotten_limit: usize,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            grace: 120,
            releases: true,
            releases_stopped: false,
            evicts: false,
            knows_its_vpc: false,
            forgotten_limit: 10,
        }
    }
}

#[derive(Clone)]
pub struct Run {
    pub terms: Terms,
    pub author: Author,
    pub has_the_wrong_account: bool,
    pub started: Timestamp,
    /// How many Nodes it has deleted whose instances EC2 did not list.
    pub forgotten: usize,
}

#[derive(Clone)]
pub enum Author {
    Function,
    /// With what they read of each Node before their yes, by its uid.
    Operator(Command, BTreeMap<String, Seen>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Sweep,
    Release,
    Prune,
    Adopt,
    SetProviderId,
}

#[derive(Clone, Default)]
pub struct Seen {
    pub actions: Vec<&'static str>,
    pub pods: Vec<String>,
    pub warning: String,
}

impl Run {
    pub fn is(&self, command: Command) -> bool {
        matches!(self.author, Author::Operator(given, _) if given == command)
    }

    pub fn warning_for(&self, uid: &str) -> &str {
        match &self.author {
            Author::Operator(_, seen) => seen.get(uid).map_or("", |seen| &seen.warning),
            Author::Function => "",
        }
    }
}
