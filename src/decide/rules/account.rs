//! A person can sweep with the wrong account. Its marks would then switch the function off for every Node.

use jiff::Timestamp;

use super::machine::{Behind, behind};
use crate::decide::facts::{Facts, Need, Purpose, require};
use crate::failure::{Failure, Kind};
use crate::model::Evidence;

/// `None` if a Ready Node shows that EC2 sees the cluster, or none shows that it does not.
pub fn objection(facts: &Facts) -> Result<Option<Failure>, Need> {
    if let Some(objection) = &facts.known.memo.borrow().objection {
        return objection.clone();
    }
    let objection = work_out(facts);
    facts.known.memo.borrow_mut().objection.insert(objection).clone()
}

fn work_out(facts: &Facts) -> Result<Option<Failure>, Need> {
    let (mut objection, mut missing) = (None, Vec::new());
    for other in
        facts.everyone(Purpose::Verdict).filter(|other| other.node.is_ready() && other.node.instance().is_some())
    {
        let behind_it = other.evidence().and_then(|evidence| match evidence {
            Evidence::Alive(_) | Evidence::Terminated => Ok(Behind::Named),
            Evidence::Unknown(failure) => Ok(Behind::Unknown(failure.clone())),
            Evidence::Absent => behind(&other, None, Timestamp::MIN),
        });
        match behind_it {
            Err(need) => missing.extend(need.iter().cloned()),
            Ok(Behind::Named | Behind::Another(_)) => return Ok(None),
            Ok(Behind::Unknown(failure)) => objection = objection.or(Some(failure)),
            Ok(Behind::NobodyElse(_)) if other.is_new() => {}
            Ok(Behind::NobodyElse(_)) => objection = Some(wrong_account()),
        }
    }
    require(missing).map(|()| objection)
}

fn wrong_account() -> Failure {
    let cause = "EC2 lists none of the Ready Nodes, so these credentials are probably for another account";
    Failure::new(Kind::Refused, cause, "Check --profile and --region, or narrow --selector")
}
