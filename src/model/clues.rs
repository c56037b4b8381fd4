//! What a Node says about itself, and the regions that this points to.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use super::{Region, keys};

const PLACE_LABELS: [&str; 6] = [
    keys::REGION,
    keys::ZONE,
    "topology.ebs.csi.aws.com/zone",
    "topology.efs.csi.aws.com/zone",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
];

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
    pub(super) fn labelled_regions(&self) -> impl Iterator<Item = Region> {
        PLACE_LABELS.iter().filter_map(|key| Region::of_zone(&self.labels.get(*key)?.to_ascii_lowercase()))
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
    fn only_ec2_s_host_names_spell_an_address() {
        for host in ["ip-10-0-0-6", "IP-10-0-0-6.ec2.internal", "ip-10-0-0-6-1a2b3c4d"] {
            assert_eq!(address_of_host(host), Some([10, 0, 0, 6].into()), "{host}");
        }
        for host in ["ip-10-0-0", "ip-10-0-0-256", "ip-10.0.0.6", "db-10-0-0-6", "ec2-3-4-5-6.compute-1.amazonaws.com"]
        {
            assert_eq!(address_of_host(host), None, "{host}");
        }
    }

    #[test]
    fn ec2_s_host_names_give_their_region_and_other_names_none() {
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
