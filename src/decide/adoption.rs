//! Matching a stock Node to its instance by address.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use crate::model::{Details, Instance, Node};

/// Why an address look-up adopted nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Refusal {
    #[strum(to_string = "no running instance in REAPER_VPC has its InternalIP")]
    NoMatch,
    #[strum(to_string = "its InternalIP matches more than one running instance")]
    SeveralInstances,
    #[strum(to_string = "another Ready Node has the same InternalIP")]
    SharedAddress,
    #[strum(to_string = "its InternalIP belongs to another instance than the one that it names")]
    Contradiction,
}

/// A dead Node's address may belong to any new instance, so only Ready Nodes are matched.
pub fn is_candidate(node: &Node) -> bool {
    node.in_scope
        && node.is_ready()
        && node.deleting_since.is_none()
        && node.identity.lacks_annotation()
        && !node.system_uuid.is_empty()
        && !node.addresses.is_empty()
}

/// How many Ready Nodes claim each address.
pub fn address_claims<'a>(nodes: impl Iterator<Item = &'a Node>) -> BTreeMap<Ipv4Addr, usize> {
    let mut claims = BTreeMap::new();
    for address in nodes.filter(|node| node.is_ready()).flat_map(|node| &node.addresses) {
        *claims.entry(*address).or_default() += 1;
    }
    claims
}

pub fn match_address(
    node: &Node,
    running: &[Details],
    claims: &BTreeMap<Ipv4Addr, usize>,
) -> Result<Instance, Refusal> {
    let mut matches = running
        .iter()
        .filter(|found| found.address.is_some_and(|address| node.addresses.contains(&address)))
        .map(|found| &found.instance);
    let instance = matches.next().ok_or(Refusal::NoMatch)?;
    if matches.any(|other| other != instance) {
        Err(Refusal::SeveralInstances)
    } else if node.addresses.iter().any(|address| claims.get(address) > Some(&1)) {
        Err(Refusal::SharedAddress)
    } else if node.identity.instance().is_some_and(|named| named.id != instance.id) {
        Err(Refusal::Contradiction)
    } else {
        Ok(instance.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{instance, node};
    use crate::model::{Identity, Readiness, Source};

    const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 7);

    fn stock() -> Node {
        Node { identity: Identity::Adoptable, ready: Readiness::True, addresses: vec![ADDRESS], ..node(1) }
    }

    fn at(number: u32, address: Ipv4Addr) -> Details {
        Details { instance: instance(number), address: Some(address), instance_type: None }
    }

    #[test]
    fn only_a_ready_stock_node_in_scope_is_a_candidate() {
        assert!(is_candidate(&stock()));
        assert!(!is_candidate(&Node { ready: Readiness::Unknown, ..stock() }));
        assert!(!is_candidate(&Node { in_scope: false, ..stock() }));
        assert!(!is_candidate(&Node { identity: Identity::Foreign, ..stock() }));
        assert!(!is_candidate(&Node { identity: node(1).identity, ..stock() }));
        assert!(!is_candidate(&Node { system_uuid: String::new(), ..stock() }));
    }

    #[test]
    fn only_an_unambiguous_address_matches() {
        let alone = address_claims([&stock(), &Node { ready: Readiness::Unknown, ..stock() }].into_iter());
        let shared = address_claims([&stock(), &stock()].into_iter());
        let elsewhere = at(9, Ipv4Addr::new(10, 0, 0, 8));
        let one = [elsewhere.clone(), at(5, ADDRESS)];
        assert_eq!(match_address(&stock(), &one, &alone), Ok(instance(5)));
        assert_eq!(match_address(&stock(), &[elsewhere], &alone), Err(Refusal::NoMatch));
        assert_eq!(match_address(&stock(), &[at(5, ADDRESS), at(6, ADDRESS)], &alone), Err(Refusal::SeveralInstances));
        assert_eq!(match_address(&stock(), &one, &shared), Err(Refusal::SharedAddress));
        let identity = Identity::Known { instance: instance(6), source: Source::Name, region_guessed: true };
        assert_eq!(match_address(&Node { identity, ..stock() }, &one, &alone), Err(Refusal::Contradiction));
    }
}
