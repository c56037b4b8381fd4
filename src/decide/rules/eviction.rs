//! Deleting a Node's pods with claims just before its release, so that their volumes need not queue for the controllers.

use jiff::SignedDuration;

use crate::decide::brief::Brief;
use crate::decide::facts::{Facts, Need};
use crate::decide::verdict::{Again, Ruling};
use crate::model::{Change, later};

/// How long after NotReady we wait for Kubernetes to keep new pods off a Node. It takes a second or two in a lost zone.
const CLOSING_TIME: SignedDuration = SignedDuration::from_secs(5);

/// Called only where a release is due, and so never for a Node that is already tainted: there,
/// Kubernetes has queued evictions by name, and they would hit the pods' replacements.
pub fn before_release(facts: &Facts, brief: &Brief, release: Ruling) -> Result<Ruling, Need> {
    let was_tried = facts.dossier.attempts.iter().any(|(change, _)| matches!(change, Change::Evict(_)));
    // One slow or failing call must not be repeated before each further taint.
    if !facts.policy.evict || was_tried || facts.known.evictions_are_slow {
        return Ok(release);
    }
    let movable =
        facts.pods()?.iter().filter(|pod| pod.uses_a_claim && !pod.tolerates_our_taint && !pod.belongs_to_the_node);
    let pods: Vec<_> =
        movable.map(|pod| &pod.object).filter(|pod| !brief.consent.spares(facts.node, pod)).cloned().collect();
    if pods.is_empty() {
        return Ok(release);
    }
    // The scheduler reads only taints, and would put a replacement straight back on the dead Node.
    let has_just_turned = facts.now.duration_since(facts.node.since).abs() < CLOSING_TIME;
    if brief.order.is_none() && has_just_turned && !facts.node.repels_new_pods() {
        return Ok(release.making(None).again(Again::Soon(later(facts.node.since, CLOSING_TIME))));
    }
    Ok(release.making(Change::Evict(pods)))
}
