//! `release`: free a Node's workload, after stopping its instance if need be.

use super::refusal::{TURN_ADOPTION_ON, failed, refuse};
use crate::decide::consent::Risk;
use crate::decide::facts::{Facts, Need};
use crate::decide::reason::{Proof, Reason};
use crate::decide::rules::guards::{Guard, guard};
use crate::decide::rules::hold::may_release;
use crate::decide::verdict::{Again, Ruling};
use crate::model::{Change, Details, Evidence, Identity, Node, State};

pub(super) fn release(facts: &Facts, stop: bool) -> Result<Ruling, Need> {
    let (node, ordered) = (facts.node, Ruling::from(Reason::Ordered));
    let refused = |cause: &str, fix: &str| Ok(refuse(facts, cause, fix));
    let Some(named) = node.instance() else {
        return match node.in_scope {
            true if node.identity == Identity::AdoptedElsewhere => {
                refused("was adopted, but adoption is off here", TURN_ADOPTION_ON)
            }
            true => {
                refused("names no EC2 instance", "Add --adopt, after `ec2-node-reaper adopt NODE INSTANCE` if need be")
            }
            false => refused("is outside the selector, or marked skip", "Widen --selector, or remove the mark"),
        };
    };
    if node.is_ready() {
        return refused("is Ready", "Use `kubectl drain` to move the pods of a live Node");
    }
    if node.mismatch.is_some() {
        return refused("is marked as a mismatch", "Find its real machine first; see docs/runbook.md#mismatch");
    }
    let evidence = facts.evidence()?;
    let change = match evidence {
        Evidence::Unknown(failure) => return Ok(failed(failure)),
        Evidence::Absent => {
            let cause = format!("names {}, which EC2 does not list", named.id);
            return refused(&cause, "Check --profile and --region; `ec2-node-reaper sweep` clears forgotten Nodes");
        }
        Evidence::Terminated => Ok(Change::Release),
        Evidence::Alive(live) => change_for(node, live, stop),
    };
    if let Some(guard) = guard(facts, evidence)? {
        return Ok(refusal_by(facts, guard));
    }
    match change {
        Err((cause, fix)) => refused(&cause, &fix),
        Ok(Change::Release) if node.release_taint().is_some() => Ok(ordered),
        Ok(_) if node.release_taint().is_none() && !may_release(facts) => refused(
            "has a Ceph volume, whose fencing blocklists its address, or releases are off",
            "Add --release always to go ahead",
        ),
        Ok(Change::Release) => {
            let cause = evidence.alive().map(|live| live.stop_cause).filter(|cause| cause.doubt().is_some());
            Ok(ordered.making(Change::Release).at_risk(cause.map(Risk::MayResume)))
        }
        Ok(change) => Ok(ordered.making(change)),
    }
}

/// Or else the cause and the fix of a refusal.
fn change_for(node: &Node, live: &Details, stop: bool) -> Result<Change, (String, String)> {
    let (id, state) = (&live.instance.id, &live.state);
    let holds_its_address = live.address.is_some_and(|address| node.addresses.contains(&address));
    match state {
        State::ShuttingDown => Err((
            format!("is on {id}, which is shutting-down and may still write"),
            format!(
                "It is released once that is terminated; to hurry that, run `{}`",
                live.instance.force_termination()
            ),
        )),
        State::Stopped if holds_its_address || node.addresses.is_empty() => Ok(Change::Release),
        _ if !stop && *state != State::Stopped => Err((
            format!("is on {id}, which is {state} and may still write"),
            "Add --stop to stop the instance first".into(),
        )),
        _ if holds_its_address => Ok(Change::Stop(live.instance.clone())),
        _ => Err((
            format!("names {id}, which does not hold its InternalIP and may be someone else's machine"),
            "Find the Node's real instance in EC2, and stop or terminate that".into(),
        )),
    }
}

fn refusal_by(facts: &Facts, guard: Guard) -> Ruling {
    let heartbeating = || refuse(facts, "is heartbeating", "Use `kubectl drain` to move the pods of a live Node");
    match guard {
        Guard::LeaseUnread(failure) | Guard::HoldersUnread(failure) | Guard::Outlived(_, Some(failure)) => {
            failed(&failure)
        }
        Guard::Mismatch(Proof::Holder(holder)) => refuse(
            facts,
            &format!("is a mismatch: {holder} holds its InternalIP, and may be the machine behind it"),
            "See docs/runbook.md#mismatch",
        ),
        Guard::InDoubt { until } => heartbeating().again(Again::Soon(until)),
        Guard::Mismatch(_) | Guard::Outlived(..) | Guard::Beating { .. } => heartbeating(),
    }
}
