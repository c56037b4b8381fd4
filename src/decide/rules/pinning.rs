//! Which volumes are tied to a Node, and who else could mount them.

use std::collections::BTreeMap;
use std::slice::from_ref;

use crate::decide::facts::Facts;
use crate::model::{Evidence, Node, Pin, Volume, keys};

const PER_NODE_KEYS: [&str; 3] =
    ["openebs.io/nodename", "topology.topolvm.io/node", "topology.topolvm.cybozu.com/node"];

#[derive(Clone, Copy, PartialEq)]
pub enum Tie {
    /// Each term of its affinity names this Node by something that no other Node has.
    Alone,
    /// By a label that says nothing of whose disk it is, and that no live Node has.
    Loose,
    /// Another Node has the label too, and cannot use the volume as things stand.
    Shared,
}

/// A driver that we do not know has its own key, but sets it to the Node's name or host name.
fn names(node: &Node, pin: &Pin) -> bool {
    let is_its_name = pin.value == node.name || node.has_pin(&Pin { key: keys::HOSTNAME.into(), ..pin.clone() });
    node.has_pin(pin) && !pin.is_a_place() && (is_its_name || PER_NODE_KEYS.contains(&pin.key.as_str()))
}

/// One that is down with its instance alive can come back, and its own end will lead us to the volume again.
fn is_live(other: &Facts) -> bool {
    other.node.is_ready() || other.last_heard().and_then(Evidence::alive).is_some()
}

/// Whether the volumes that ask for this label of the Node's are worth a look.
pub fn may_tie(facts: &Facts, pin: &Pin) -> bool {
    names(facts.node, pin) || !(pin.is_a_place() || facts.others_with(from_ref(pin)).any(|other| is_live(&other)))
}

/// Leaves out the volumes that a live Node can use.
pub fn ties<'a>(facts: &Facts, volumes: Vec<&'a Volume>) -> Vec<(&'a Volume, Tie)> {
    // A Node's volumes nearly all have the same affinity.
    let mut judged = BTreeMap::new();
    let tie = |volume: &'a Volume| {
        Some((volume, (*judged.entry(&volume.terms).or_insert_with(|| tie(facts, &volume.terms)))?))
    };
    volumes.into_iter().filter_map(tie).collect()
}

fn tie(facts: &Facts, terms: &[Box<[Pin]>]) -> Option<Tie> {
    let each_term_has = |test: &dyn Fn(&Pin) -> bool| terms.iter().all(|term| term.iter().any(test));
    if each_term_has(&|pin| names(facts.node, pin) && facts.others_with(from_ref(pin)).next().is_none()) {
        Some(Tie::Alone)
    } else if terms.iter().any(|term| facts.others_with(term).any(|other| is_live(&other))) {
        None
    } else if each_term_has(&|pin| names(facts.node, pin)) {
        Some(Tie::Shared)
    } else {
        Some(Tie::Loose)
    }
}
