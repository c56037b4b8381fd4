//! The addresses by which a function reaches the API server, and the security group in its way.

use std::net::{IpAddr, SocketAddr};

use url::Url;

use super::draft::Found;
use super::inventory::{Ec2Instance, LoadBalancer, SecurityGroup};
use crate::text::count;

const MOST_SERVERS: usize = 9;

pub struct Clues<'a> {
    /// The kubeconfig's server, and what its host resolves to here.
    pub own: &'a Url,
    pub resolved: &'a [IpAddr],
    /// The addresses of the Ready control-plane Nodes, with the port that the API server listens on.
    pub control_plane: &'a [SocketAddr],
    /// All that those Nodes list, an overlay's too.
    pub aliases: &'a [IpAddr],
}

/// 100.64.0.0/10 is a VPC's as often as a VPN's.
fn is_shared(address: &IpAddr) -> bool {
    matches!(address, IpAddr::V4(v4) if v4.octets()[0] == 100 && v4.octets()[1] & 0xc0 == 64)
}

pub fn is_private(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => v4.is_private() || is_shared(address),
        IpAddr::V6(v6) => v6.is_unique_local(),
    }
}

/// Also returns whether the function must be in a VPC to reach them.
pub fn addresses(Clues { own, resolved, control_plane, aliases }: &Clues) -> (Found, bool) {
    let own = own.as_str().trim_end_matches('/');
    let primaries = Vec::from_iter(control_plane.iter().map(SocketAddr::ip));
    let is_one_server = resolved.iter().any(|address| primaries.contains(address) || aliases.contains(address));
    let is_on_a_vpn = resolved.iter().any(is_shared) && !primaries.is_empty() && !primaries.iter().any(is_shared);
    let is_local = |address: &IpAddr| address.is_loopback() || address.is_unspecified();
    let what = match resolved {
        [] => "has a name that does not resolve here",
        _ if resolved.iter().any(is_local) => "is a loopback address",
        _ if is_one_server => "is one server's, and would die with it",
        _ if is_on_a_vpn => "seems to be on a VPN",
        _ if resolved.iter().all(is_private) => {
            return (Found::sure(own, "It is the kubeconfig's, and private."), true);
        }
        _ if control_plane.is_empty() => {
            return (Found::sure(own, "It is the kubeconfig's, and public. No Ready Node is a server."), false);
        }
        _ => "is public",
    };
    if control_plane.is_empty() {
        let why = format!(
            "The kubeconfig's server {what}, and no Ready Node is a server with an IPv4 address. Pass --api-server"
        );
        return (Found::blocked(why), true);
    }
    let urls: Vec<_> = control_plane.iter().take(MOST_SERVERS).map(|server| format!("https://{server}")).collect();
    let why = format!("The kubeconfig's server {what}, so this is from {}.", count(urls.len(), "control-plane Node"));
    (Found::sure(urls.join(","), why), true)
}

/// A load balancer with no group leaves the servers' own in the way, where their own port counts.
pub fn guarded_port(balancer: Option<&LoadBalancer>, dialled: u16, listening: Option<u16>) -> u16 {
    listening.filter(|_| balancer.is_some_and(|it| it.security_groups.is_empty())).unwrap_or(dialled)
}

/// `groups` may be empty if they could not be read.
pub fn guarding_group(
    balancer: Option<&LoadBalancer>,
    servers: &[&Ec2Instance],
    cluster: &[&Ec2Instance],
    groups: &[SecurityGroup],
    port: u16,
) -> Found {
    if let Some(group) = balancer.and_then(|balancer| balancer.security_groups.first()) {
        return Found::sure(group, format!("It is the load balancer's. The stack adds a rule for port {port} to it."));
    }
    let has = |machine: &&Ec2Instance, id: &str| machine.security_groups.iter().any(|group| group.group_id == id);
    let opens_the_port = |id: &str| {
        let rules = groups.iter().filter(|group| group.group_id == id).flat_map(|group| &group.ip_permissions);
        rules.filter_map(|rule| Some(rule.from_port?..=rule.to_port?)).any(|ports| ports.contains(&port.into()))
    };
    let ids = servers.iter().take(1).flat_map(|server| &server.security_groups).map(|group| group.group_id.as_str());
    let shared = ids.filter(|id| servers.iter().all(|server| has(server, id)));
    // The one that guards the port today, and then the one that the fewest workers share.
    match shared.min_by_key(|id| (!opens_the_port(id), cluster.iter().filter(|machine| has(machine, id)).count())) {
        Some(id) if balancer.is_some() => Found::unsure(
            id,
            format!(
                "The load balancer has none, so the stack adds a rule for port {port} to the servers'. They may also have to admit the subnets' addresses."
            ),
        ),
        Some(id) => Found::sure(id, format!("Every server has it. The stack adds a rule for port {port} to it.")),
        None => Found::unsure(
            "",
            format!(
                "It is unknown, since we see no group that all servers have. Pass --api-security-group, or admit the function on port {port} yourself."
            ),
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_kubeconfigs_address_is_used_only_if_it_is_private_and_outlives_a_server() {
        let both = "https://10.0.1.10:6443,https://10.0.2.10:6443";
        let servers = ["10.0.1.10:6443", "10.0.2.10:6443"].map(|server| server.parse().unwrap());
        for (resolved, servers, expected, in_a_vpc) in [
            ("127.0.0.1", &servers[..], both, true),
            ("203.0.113.7", &servers, both, true),
            ("10.0.1.10", &servers, both, true),
            ("10.8.0.1", &servers, both, true),
            ("100.101.102.103", &servers, both, true),
            ("10.0.9.9", &servers, "https://api:443", true),
            ("203.0.113.7", &[], "https://api:443", false),
            ("127.0.0.1", &[], "", true),
        ] {
            let own = Url::parse("https://api:443").unwrap();
            let [own_address, alias] = [resolved, "10.8.0.1"].map(|address| [address.parse().unwrap()]);
            let (found, needs_a_vpc) =
                addresses(&Clues { own: &own, resolved: &own_address, control_plane: servers, aliases: &alias });
            assert_eq!((found.value, needs_a_vpc), (expected.replace(":443", ""), in_a_vpc), "{resolved}");
        }
    }

    #[test]
    fn the_group_is_the_load_balancers_or_else_one_that_all_servers_have() {
        let machine = |groups: &[&str]| -> Ec2Instance {
            from_value(json!({"SecurityGroups": Vec::from_iter(groups.iter().map(|id| json!({"GroupId": id})))}))
                .unwrap()
        };
        let [one, two, worker] = [machine(&["own", "all", "servers"]), machine(&["all", "servers"]), machine(&["all"])];
        let rules: Vec<_> =
            from_value(json!([{"GroupId": "all", "IpPermissions": [{"FromPort": 6443, "ToPort": 6443}]}])).unwrap();
        let balancer = LoadBalancer { security_groups: vec!["balancer".into()], ..Default::default() };
        let group =
            |balancer, rules| guarding_group(balancer, &[&one, &two], &[&one, &two, &worker], rules, 6443).value;
        assert_eq!(group(None, &[]), "servers");
        assert_eq!(group(None, &rules), "all");
        assert_eq!(group(Some(&balancer), &rules), "balancer");
        assert_eq!(group(Some(&LoadBalancer::default()), &[]), "servers");
        let ports = [None, Some(&balancer), Some(&LoadBalancer::default())].map(|it| guarded_port(it, 443, Some(6443)));
        assert_eq!(ports, [443, 443, 6443]);
    }
}
