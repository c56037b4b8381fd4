//! How an order is turned down.

use crate::decide::facts::Facts;
use crate::decide::reason::Reason;
use crate::decide::verdict::Ruling;
use crate::failure::{Failure, Kind};

pub const MEND_PROVIDER_ID: &str = "A providerID cannot be changed, so set the kubelet's provider-id to aws:///ZONE/INSTANCE, \
    delete the Node, and restart the kubelet";

pub const TURN_ADOPTION_ON: &str = "Add --function NAME to use the function's settings, or --adopt";

/// `cause` completes "Node NAME ...".
pub(super) fn refuse(facts: &Facts, cause: &str, fix: &str) -> Ruling {
    let failure = Failure::new(Kind::Refused, format!("Node {} {cause}", facts.node.name), fix);
    Ruling::from(Reason::Ordered).failing(Some(&failure))
}

pub(super) fn failed(failure: &Failure) -> Ruling {
    Ruling::failed(Reason::Ordered, failure)
}
