//! What a person is told about a verdict.

use super::hold::released;
use super::scene::*;
use crate::fixtures::{NOW, ago};
use crate::model::Identity;
use crate::report::outlook;

fn unmanaged(identity: Identity) -> Scene {
    terminated().with(|n| (n.identity, n.addresses) = (identity, vec![ADDRESS]))
}

#[test]
fn the_explanation_fits_the_node() {
    assert!(unmanaged(Identity::Malformed).explanation().contains("malformed"));
    assert!(unmanaged(Identity::Adoptable).explanation().contains("names no EC2 instance"));
    assert!(unmanaged(Identity::AdoptedElsewhere).explanation().contains("adoption is off"));
    assert!(released(terminated(), 5, 2).explanation().contains("waits for 2 volumes"));
}

#[test]
fn the_outlook_gives_only_advice_that_can_work() {
    let stock = || unmanaged(Identity::Adoptable);
    for (scene, advice) in [
        (unmanaged(Identity::Foreign), "Never"),
        (unmanaged(Identity::Malformed), "A providerID cannot be changed"),
        (stock().ready().with(|n| n.addresses.clear()), "no IPv4 InternalIP"),
        (stock().ready().with(|n| n.system_uuid.clear()), "no systemUUID"),
        (unmanaged(Identity::AdoptedElsewhere), "Add --function NAME"),
        (stock().ready(), "Adopt it with --adopt"),
        (stock(), "it is pruned"),
        (terminated().with(|n| n.since = ago(100)), "In 20s"),
    ] {
        let outlook = outlook(&scene.decision().verdict.reason, &scene.node, NOW);
        assert!(outlook.contains(advice), "{outlook}");
    }
}
