//! The settings that bear on a verdict.

use jiff::SignedDuration;

#[derive(Clone, Debug)]
pub struct Policy {
    pub grace: SignedDuration,
    /// For a Node with an attached volume.
    pub stranded_after: SignedDuration,
    pub release: ReleaseMode,
    pub stopped: Stopped,
    pub forgotten_limit: usize,
    pub evict: bool,
    pub local_volumes: bool,
    pub adopt: bool,
    pub vpcs: Vec<String>,
    pub has_a_selector: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::Display)]
#[strum(ascii_case_insensitive, serialize_all = "lowercase")]
pub enum ReleaseMode {
    /// Release, except with a Ceph volume: its fencing blocklists an address that gets reused.
    Auto,
    Always,
    Off,
}

/// What to do for the Node of a stopped instance. It is never deleted, since the instance can come back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::Display)]
#[strum(ascii_case_insensitive, serialize_all = "lowercase")]
pub enum Stopped {
    Keep,
    Release,
}
