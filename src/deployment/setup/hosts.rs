//! Which machines run the cluster's API servers.

use std::net::{IpAddr, SocketAddr};

use super::inventory::Ec2Instance;
use super::placement;
use crate::model::Node;

pub struct ApiServerHost<'a> {
    /// Its instance's private address, since the one that it advertises may be public or a VPN's.
    pub address: SocketAddr,
    pub aliases: Vec<IpAddr>,
    pub instance: Option<&'a Ec2Instance>,
}

impl ApiServerHost<'_> {
    pub fn is_at(&self, address: IpAddr) -> bool {
        self.aliases.contains(&address) || self.instance.is_some_and(|it| it.is_at(address))
    }
}

/// 100.64.0.0/10 is a VPC's as often as a VPN's.
pub fn is_shared(address: &IpAddr) -> bool {
    matches!(address, IpAddr::V4(v4) if v4.octets()[0] == 100 && v4.octets()[1] & 0xc0 == 64)
}

pub fn is_private(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => v4.is_private() || is_shared(address),
        IpAddr::V6(v6) => v6.is_unique_local(),
    }
}

fn runs_only_etcd(node: &Node) -> bool {
    let has = |role| node.labels.has_key(&format!("node-role.kubernetes.io/{role}"));
    has("etcd") && !has("control-plane") && !has("controlplane") && !has("master")
}

/// Those that the cluster lists. Where none of those is an instance that we see, its control-plane Nodes.
pub fn of<'a>(
    nodes: &[Node],
    endpoints: &[SocketAddr],
    port: u16,
    instances: &'a [Ec2Instance],
) -> Vec<ApiServerHost<'a>> {
    let host = |instance: Option<&'a Ec2Instance>, aliases: Vec<IpAddr>| {
        let address = instance.and_then(|it| it.private_ip_address).map(IpAddr::from).or(aliases.first().copied())?;
        Some(ApiServerHost { address: SocketAddr::new(address, port), aliases, instance })
    };
    let addresses_of = |node: &Node| Vec::from_iter(node.addresses.iter().copied().map(IpAddr::from));
    let instance_of = |node: &Node| placement::candidates(node, instances).first().copied();
    let listed = endpoints.iter().map(SocketAddr::ip).filter_map(|address| {
        let node = nodes.iter().find(|node| node.is_ready() && addresses_of(node).contains(&address));
        host(Some(node.and_then(instance_of).or(instances.iter().find(|it| it.is_at(address)))?), vec![address])
    });
    let listed = Vec::from_iter(listed);
    let nodes = nodes.iter().filter(|node| node.is_ready() && node.control_plane && !runs_only_etcd(node));
    if listed.is_empty() {
        nodes.filter_map(|node| host(instance_of(node), addresses_of(node))).collect()
    } else {
        listed
    }
}
