//! One Node's entry in words.

use jiff::Timestamp;

use super::case::Case;
use super::explain::explain;
use super::notice::Notice;
use super::way_out::way_out;
use crate::decide::{ClaimFate, Reason};
use crate::model::{Change, Evidence};
use crate::text::excerpt;

/// What happens to the Node's pods and claims, and what is left for a person, in sentences.
pub fn consequences(case: &Case) -> impl Iterator<Item = String> {
    let verb =
        if case.applied.iter().any(|(change, _)| matches!(change, Change::Evict(_))) { "was" } else { "would be" };
    let pods = case.pods.iter().map(move |pod| format!("The pod {pod} {verb} deleted before the release."));
    let claims = case.claims.iter().filter_map(|(claim, fate)| match fate {
        ClaimFate::Due(_) => Some(format!("The claim {claim} would be deleted before the Node.")),
        ClaimFate::Deleted => Some(format!("The claim {claim} was deleted.")),
        ClaimFate::Ephemeral => Some(format!("The claim {claim} goes with its pod.")),
        ClaimFate::Unconfirmed => Some(format!("The claim {claim} may have been deleted.")),
        ClaimFate::Left(_) | ClaimFate::Failed(_) => {
            case.follow_ups.is_empty().then(|| format!("The claim {claim} would be left."))
        }
    });
    let in_doubt = case.unconfirmed_pods.iter().map(|pod| format!("The pod {pod} may have been deleted."));
    pods.chain(in_doubt).chain(claims).chain(case.follow_ups.iter().map(ToString::to_string))
}

pub fn detail(case: &Case, now: Timestamp) -> String {
    let mut detail = explain(&case.reason, &case.node);
    if case.reason == Reason::Ec2Unknown && case.evidence.as_ref().is_some_and(Evidence::is_off) {
        detail += " It answered about the instance, but not about who holds the Node's address. While a zone is down, \
            EC2 may answer only calls that name instance ids, and the Node waits until that ends.";
    }
    if let Some(Change::Adopt(instance)) = &case.planned {
        detail += &format!(" It would be adopted as {}, and deleted once that is terminated.", instance.id);
    }
    detail.extend(consequences(case).map(|sentence| format!(" {sentence}")));
    if case.did(&Change::Delete).is_some() && !case.gone {
        detail +=
            &format!(" It stays until the finalizers {} are done.", excerpt(&case.node.finalizers.join(", "), 400));
    }
    detail.extend(case.is_stranded.then(|| format!(" {}", way_out(case, now))));
    detail.extend(case.unconfirmed.iter().map(|change| format!(" {}", Notice::doubt(change))));
    if case.unfinished {
        detail.push_str(" The deadline came before its turn; the next sweep takes it.");
    }
    case.note().iter().fold(detail, |detail, note| format!("{detail} {note}"))
}
