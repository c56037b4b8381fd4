//! What all Nodes together say about the worth of "absent" (rows 12 to 14).

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::table::{absence_in_doubt, needs_census};
use super::{Blindness, Facts, is_new};
use crate::model::{Evidence, Lease, Mismatch, Node, Region};
use crate::settings::Settings;

#[derive(Debug, Default)]
pub struct Census {
    blind: BTreeMap<Region, Blindness>,
    /// Regions where a Ready Node was listed alive, which vouches for the credentials.
    witnessed: BTreeSet<Region>,
    /// The uids of the Nodes that reach row 14.
    forgotten: BTreeSet<String>,
}

impl Census {
    pub fn take(everyone: &[Facts], settings: &Settings, now: Timestamp) -> Self {
        let mut census = Self::default();
        for Facts { node, evidence, .. } in everyone {
            let Some(instance) = node.instance() else { continue };
            let region = || instance.region.clone();
            if node.mismatch == Some(Mismatch::Absent) {
                census.blind.insert(region(), Blindness::MarkedAbsent(node.name.clone()));
            } else if node.is_ready() && *evidence == Some(&Evidence::Absent) && !is_new(node, now) {
                census.blind.insert(region(), Blindness::ReadyButAbsent(node.name.clone()));
            } else if node.is_ready() && evidence.is_some_and(Evidence::is_alive) {
                census.witnessed.insert(region());
            }
        }
        for facts in everyone {
            // A Lease that we could not read must not bring the count under the limit.
            let lease = if facts.lease == Lease::Unknown { Lease::Missing } else { facts.lease };
            if let Some(instance) = facts.node.instance()
                && needs_census(&Facts { lease, ..*facts }, settings, now)
                && absence_in_doubt(facts.node, instance, &census, now).is_none()
            {
                census.forgotten.insert(facts.node.uid.clone());
            }
        }
        census
    }

    /// Nodes that this run has already deleted as forgotten still count. Otherwise a wave
    /// that falls due over several seconds would pass under the limit, a few at a time.
    pub fn counting(mut self, deleted_uids: impl Iterator<Item = String>) -> Self {
        self.forgotten.extend(deleted_uids);
        self
    }

    pub(super) fn blindness(&self, region: &Region) -> Option<&Blindness> {
        self.blind.get(region)
    }

    pub(super) fn has_witness(&self, region: &Region) -> bool {
        self.witnessed.contains(region)
    }

    /// Counts `node` even if it fell due only after the census was taken.
    pub(super) fn forgotten_with(&self, node: &Node) -> usize {
        self.forgotten.len() + usize::from(!self.forgotten.contains(&node.uid))
    }
}
