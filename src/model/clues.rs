//! What a Node says about itself, and the regions that this points to.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use super::distribution::MICROK8S_SERVER;
use super::{Region, keys};

/// Only AWS's storage drivers set these.
const DRIVER_ZONE_LABELS: [&str; 2] = ["topology.ebs.csi.aws.com/zone", "topology.efs.csi.aws.com/zone"];
/// People set these too, to names of their own such as `on-prem-1`.
const PLACE_LABELS: [&str; 4] =
    [keys::REGION, keys::ZONE, "failure-domain.beta.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone"];
const SERVER_ROLES: [&str; 4] = ["control-plane", "controlplane", "master", "etcd"];
/// MicroK8s's, and Typhoon's new and old.
const SERVER_LABELS: [&str; 3] = [MICROK8S_SERVER, "node.kubernetes.io/controller", "node.kubernetes.io/master"];

/// Whether this value of our `skip` key spares its Node or instance. Whoever typed `yes` meant it to.
pub fn is_a_skip(value: &str) -> bool {
    !value.trim().eq_ignore_ascii_case("false")
}

pub struct Clues<'a> {
    pub name: &'a str,
    pub provider_id: &'a str,
    pub labels: &'a BTreeMap<String, String>,
    pub annotations: &'a BTreeMap<String, String>,
    pub system_uuid: &'a str,
    /// From the Node's addresses.
    pub host_names: &'a [String],
}

impl Clues<'_> {
    pub fn is_skipped(&self) -> bool {
        [self.labels, self.annotations].iter().any(|map| map.get(keys::SKIP).is_some_and(|value| is_a_skip(value)))
    }

    pub fn is_a_server(&self) -> bool {
        self.labels.keys().any(|key| match key.strip_prefix("node-role.kubernetes.io/") {
            Some(role) => SERVER_ROLES.contains(&role),
            None => SERVER_LABELS.contains(&key.as_str()),
        })
    }

    pub(super) fn labelled_regions(&self, home: Option<&Region>) -> impl Iterator<Item = Region> {
        let region = |key: &&str| Region::of_zone(&self.labels.get(*key)?.to_ascii_lowercase());
        let labelled = PLACE_LABELS.iter().filter_map(region).filter(move |it| it.is_known() || Some(it) == home);
        labelled.chain(DRIVER_ZONE_LABELS.iter().filter_map(region))
    }

    pub(super) fn named_regions(&self) -> impl Iterator<Item = Region> {
        self.names().filter_map(region_of_host)
    }

    pub fn spelled_address(&self) -> Option<Ipv4Addr> {
        self.names().find_map(address_of_host)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let others = self.labels.get(keys::HOSTNAME).into_iter().chain(self.host_names);
        [self.name].into_iter().chain(others.map(String::as_str))
    }
}

/// k3s can add a suffix of its own to the name.
fn address_of_host(host: &str) -> Option<Ipv4Addr> {
    let host = host.to_ascii_lowercase();
    host.split('.').next()?.strip_prefix("ip-")?.split('-').take(4).collect::<Vec<_>>().join(".").parse().ok()
}

/// EC2's own host names. Those of us-east-1 predate the form that names the region.
fn region_of_host(host: &str) -> Option<Region> {
    let host = host.to_ascii_lowercase();
    match host.split('.').collect::<Vec<_>>()[..] {
        [_, "ec2", "internal", ..] | [_, "compute-1", "amazonaws", ..] => Region::parse("us-east-1"),
        [_, region, "compute", "internal" | "amazonaws", ..] => Region::parse(region),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ec2s_host_names_spell_an_address() {
        for host in ["ip-10-0-0-6", "IP-10-0-0-6.ec2.internal", "ip-10-0-0-6-1a2b3c4d"] {
            assert_eq!(address_of_host(host), Some([10, 0, 0, 6].into()), "{host}");
        }
        for host in ["ip-10-0-0", "ip-10-0-0-256", "ip-10.0.0.6", "db-10-0-0-6", "ec2-3-4-5-6.compute-1.amazonaws.com"]
        {
            assert_eq!(address_of_host(host), None, "{host}");
        }
    }

    #[test]
    fn ec2s_host_names_give_their_region_and_other_names_none() {
        for (host, expected) in [
            ("i-0123456789abcdef0.eu-west-1.compute.internal", Some("eu-west-1")),
            ("IP-10-0-0-1.US-GOV-WEST-1.compute.internal.", Some("us-gov-west-1")),
            ("ec2-3-4-5-6.cn-north-1.compute.amazonaws.com.cn", Some("cn-north-1")),
            ("ip-10-0-0-1.ec2.internal", Some("us-east-1")),
            ("ec2-3-4-5-6.compute-1.amazonaws.com", Some("us-east-1")),
            ("db-main-1", None),
            ("worker.db-main-1.example.com", None),
        ] {
            assert_eq!(region_of_host(host).as_ref().map(Region::as_str), expected, "{host}");
        }
    }
}
