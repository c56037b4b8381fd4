//! Claims on a dead machine's own disks. Deleting one can lose data, so every doubt leaves it.

use jiff::SignedDuration;

use super::hold::grace_end;
use crate::decide::facts::{Facts, Fate, Need, Purpose, Question};
use crate::decide::reason::Reason;
use crate::decide::verdict::{Again, Ruling};
use crate::failure::{Failure, Kind};
use crate::model::{Change, Claim, Evidence, Node, Object, Pin, Volume, keys, later};

/// How long past its grace a Node waits for a failure that may pass. Once it is gone, nobody deletes its claims.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
const PER_NODE_KEYS: [&str; 3] =
    ["openebs.io/nodename", "topology.topolvm.io/node", "topology.topolvm.cybozu.com/node"];

#[derive(Clone, Debug, PartialEq)]
pub enum ClaimFate {
    Due(Claim),
    Deleted,
    NotDisposable,
    /// Only `terminated` proves that the disk is gone.
    NotTerminated,
    Failed(Failure),
}

pub type Claims = Result<Vec<(Object, ClaimFate)>, Failure>;

/// The claims that are pinned to this Node alone, and what becomes of each.
pub fn claims(facts: &Facts) -> Result<Claims, Need> {
    if !facts.policy.local_volumes {
        return Ok(Ok(Vec::new()));
    }
    let volumes = match facts.volumes(|pin| names(facts.node, pin))? {
        Ok(volumes) => volumes,
        Err(failure) => return Ok(Err(failure.clone())),
    };
    let pinned: Vec<_> = volumes.into_iter().filter(|volume| is_pinned(facts, volume)).collect();
    if pinned.is_empty() {
        return Ok(Ok(Vec::new()));
    }
    // A Node that joined since could carry the same label.
    if let Err(failure) = facts.node_list_since(jiff::Timestamp::MIN)? {
        return Ok(Err(failure.clone()));
    }
    let read = match &facts.dossier.claims {
        Some((asked, read)) if pinned.iter().all(|volume| asked.contains(&volume.claim)) => read,
        _ => {
            let wanted = pinned.iter().map(|volume| volume.claim.clone()).collect();
            return Err([Question::Claims(facts.node.name.clone(), wanted)].into());
        }
    };
    let fate = |volume: &Volume, read: &[Claim]| Some((volume.claim.clone(), fate(facts, volume, read)?));
    Ok(read.as_ref().map(|read| pinned.iter().filter_map(|volume| fate(volume, read)).collect()).map_err(Clone::clone))
}

/// A driver that we do not know has its own key, but sets it to the Node's name or host name. A zone's label never passes,
/// even in a zone with one Node.
fn names(node: &Node, pin: &Pin) -> bool {
    let is_its_name = pin.value == node.name || node.has_pin(&Pin { key: keys::HOSTNAME.into(), ..pin.clone() });
    let is_a_place = ["zone", "region", "rack"].iter().any(|place| pin.key.ends_with(place));
    node.has_pin(pin) && (PER_NODE_KEYS.contains(&pin.key.as_str()) || (is_its_name && !is_a_place))
}

/// Each term of its affinity names this Node by something that no other Node has.
fn is_pinned(facts: &Facts, volume: &Volume) -> bool {
    let is_shared = |pin| {
        let mut others = facts.everyone(Purpose::Verdict).filter(|other| other.node.uid != facts.node.uid);
        others.any(|other| !other.dossier.gone && other.node.has_pin(pin))
    };
    volume.terms.iter().all(|term| term.iter().any(|pin| names(facts.node, pin) && !is_shared(pin)))
}

/// `None` unless the claim and the volume point at each other, and nobody else is deleting the claim.
fn fate(facts: &Facts, volume: &Volume, read: &[Claim]) -> Option<ClaimFate> {
    let is_about_it = |change: &Change| matches!(change, Change::DeleteClaim(claim) if claim.object == volume.claim);
    match facts.dossier.attempts.iter().rev().find(|(change, _)| is_about_it(change)) {
        Some((_, Fate::Applied)) => return Some(ClaimFate::Deleted),
        Some((_, Fate::Failed(failure))) => return Some(ClaimFate::Failed(failure.clone())),
        Some((_, Fate::Withheld)) | None => {}
    }
    let claim =
        read.iter().find(|claim| claim.object == volume.claim && claim.volume == volume.name && !claim.deleting)?;
    Some(if facts.last_heard() != Some(&Evidence::Terminated) {
        ClaimFate::NotTerminated
    } else if claim.disposable {
        ClaimFate::Due(claim.clone())
    } else {
        ClaimFate::NotDisposable
    })
}

/// The claims go first, so that a run that is killed in between leaves the Node to lead the next one to them.
pub fn before_delete(facts: &Facts, delete: Ruling, is_preview: bool) -> Result<Ruling, Need> {
    let claims = claims(facts)?;
    let fates = || claims.iter().flatten().map(|(_, fate)| fate);
    let due = fates().filter_map(|fate| if let ClaimFate::Due(claim) = fate { Some(claim) } else { None });
    for change in due.cloned().map(Change::DeleteClaim) {
        match facts.dossier.fate(&change) {
            None => return Ok(delete.making(change)),
            // The operator was not shown this claim, so its Node waits for the next plan.
            Some(_) if !is_preview => return Ok(delete.making(None)),
            Some(_) => {}
        }
    }
    let failed = fates().filter_map(|fate| if let ClaimFate::Failed(failure) = fate { Some(failure) } else { None });
    let may_pass = |failure: &&Failure| failure.kind != Kind::KubernetesForbidden;
    let until = later(grace_end(facts), PATIENCE);
    Ok(match failed.chain(claims.as_ref().err()).find(may_pass) {
        Some(failure) if facts.now < until => {
            Ruling::from(Reason::ClaimsPending { until }).failing(Some(failure)).again(Again::NotInThisRun)
        }
        _ => delete,
    })
}
