//! Reading where the cluster is, and how a function gets to it and to AWS.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::core::params::GetParams;
use url::Url;

use super::draft::Draft;
use super::draft::Found;
use super::draft::Standing;
use super::inventory::{Ec2Instance, LoadBalancer, Read, Subnet};
use super::placement;
use super::reach::Network;
use super::servers;
use super::site::{Site, soon};
use super::tools::Tools;
use crate::deployment::credential::certificate_lacks;
use crate::kubernetes::{Call, collection};
use crate::model::Node;

/// EC2 takes 200 values in the filters of one call.
const VALUES_AT_ONCE: usize = 150;
/// kubeadm, k3s and RKE2 put these into every server's certificate.
const USUAL_NAMES: [&str; 2] = ["kubernetes", "kubernetes.default.svc"];

/// Returns the instances behind the Ready Nodes.
pub fn machines(site: &Site, draft: &mut Draft) -> Vec<Ec2Instance> {
    let (ready, given) = (site.ready_nodes(), draft.list("Vpc"));
    let listed = list_machines(site);
    let found = match &listed {
        Err(why) => Found::blocked(format!("It is unknown, since {why}. Pass --vpc")),
        Ok(all) => match placement::vpcs(&ready, all, &given, &[]) {
            unrelated if unrelated.standing == Standing::Blocked && !all.is_empty() => {
                let peerings = site.tools.describe(
                    "vpc-peering-connections",
                    &[("status-code", "active")],
                    "VpcPeeringConnections",
                );
                placement::vpcs(&ready, all, &given, &peerings.unwrap_or_default())
            }
            found => found,
        },
    };
    // No flag makes up for the wrong account.
    let is_unseen = !given.is_empty() || listed.as_ref().is_ok_and(Vec::is_empty);
    match listed.is_ok() && found.standing == Standing::Blocked && (draft.is_open("Vpc") || is_unseen) {
        true => draft.note("vpc", found),
        false => draft.settle("vpc", "Vpc", found),
    }
    draft.settle("adoption", "Adopt", placement::adoption(&ready));
    let vpcs = draft.list("Vpc");
    let is_ours = |machine: &Ec2Instance| vpcs.is_empty() || vpcs.contains(&machine.vpc_id);
    listed.unwrap_or_default().into_iter().filter(is_ours).collect()
}

fn list_machines(site: &Site) -> Read<Ec2Instance> {
    let mut wanted = BTreeMap::<_, Vec<String>>::new();
    for node in site.nodes.iter().filter(|node| node.is_ready()) {
        let region = node.regions.first().unwrap_or(&site.tools.region);
        match placement::named_id(node) {
            Some(id) => wanted.entry((region, "instance-id")).or_default().push(id.to_string()),
            None => wanted
                .entry((region, "private-ip-address"))
                .or_default()
                .extend(node.addresses.iter().map(ToString::to_string)),
        }
    }
    let mut machines = BTreeMap::new();
    for ((region, filter), values) in wanted {
        let tools = Tools { region: region.clone(), ..site.tools.clone() };
        for values in values.chunks(VALUES_AT_ONCE).map(|values| values.join(",")) {
            let filters = [(filter, values.as_str()), ("instance-state-name", "running")];
            let listed: Vec<Ec2Instance> = tools.describe("instances", &filters, "Reservations[].Instances[]")?;
            machines.extend(listed.into_iter().map(|machine| (machine.instance_id.clone(), machine)));
        }
    }
    Ok(machines.into_values().collect())
}

fn server_nodes(site: &Site) -> impl Iterator<Item = &Node> {
    site.nodes.iter().filter(|node| node.is_ready() && node.control_plane)
}

/// What the network must allow, for the function to reach the servers.
pub struct Way {
    needs_a_vpc: bool,
    listening_port: Option<u16>,
}

fn resolve(server: &Url) -> Vec<IpAddr> {
    server.socket_addrs(|| None).unwrap_or_default().iter().map(SocketAddr::ip).collect()
}

pub async fn addresses(site: &Site, machines: &[Ec2Instance], draft: &mut Draft) -> Way {
    let listening_port = listening_port(site).await;
    let way = |needs_a_vpc| Way { needs_a_vpc, listening_port };
    let Ok(own) = Url::parse(&site.admin.config.cluster_url.to_string()) else { return way(true) };
    let port = listening_port.or(own.port_or_known_default()).unwrap_or_default();
    // A Node's own address may be an overlay's.
    let address = |node: &Node| {
        let primary = placement::candidates(node, machines).first().and_then(|machine| machine.private_ip_address);
        primary.or(node.addresses.first().copied()).map(|address| SocketAddr::from((address, port)))
    };
    let control_plane = Vec::from_iter(server_nodes(site).filter_map(address));
    let aliases = Vec::from_iter(server_nodes(site).flat_map(|node| &node.addresses).map(|it| IpAddr::from(*it)));
    let clues =
        servers::Clues { own: &own, resolved: &resolve(&own), control_plane: &control_plane, aliases: &aliases };
    let (found, needs_a_vpc) = servers::addresses(&clues);
    draft.settle("servers", "ApiServer", found);
    if draft.was_given("ApiServer") {
        draft.reopen(&["ApiTlsName", "ApiPort"]);
        let given = Vec::from_iter(draft.list("ApiServer").iter().flat_map(|server| Url::parse(server)));
        if draft.get("SubnetIds").is_empty() && given.iter().flat_map(resolve).any(|it| servers::is_private(&it)) {
            draft.reopen(&["SubnetIds", "DualStack"]);
        }
    }
    let name = match draft.list("ApiServer").as_slice() {
        [] => return way(needs_a_vpc),
        [only] if Url::parse(only).is_ok_and(|only| only == own) => {
            Found::sure(site.admin.config.tls_server_name.clone().unwrap_or_default(), "It is as in the kubeconfig.")
        }
        _ => certificate_name(site, &own).await,
    };
    draft.settle("certificate name", "ApiTlsName", name);
    way(needs_a_vpc || draft.was_given("ApiServer"))
}

/// The kubeconfig's own may be that of a tunnel or a load balancer.
async fn listening_port(site: &Site) -> Option<u16> {
    let read = |name: &str| collection::<EndpointSlice>(Some("default")).get(name, &GetParams::default());
    let slice: EndpointSlice =
        site.api.call(&Call::about("kubernetes", "read its own endpoints", read), soon()).await.ok()?;
    slice.ports?.first()?.port?.try_into().ok()
}

async fn certificate_name(site: &Site, own: &Url) -> Found {
    for name in USUAL_NAMES {
        if !certificate_lacks(&site.admin, name, soon()).await {
            return Found::sure(name, "The certificate of the server that we read has it.");
        }
    }
    let name = site.admin.config.tls_server_name.as_deref().or(own.host_str()).unwrap_or_default();
    let why =
        "It is the kubeconfig's. Whether every server's certificate has it is unknown; --api-tls-name sets another.";
    Found::unsure(name.trim_matches(['[', ']']), why)
}

pub fn network(site: &Site, machines: &[Ec2Instance], way: Way, draft: &mut Draft) {
    let servers = Vec::from_iter(server_nodes(site).flat_map(|node| placement::candidates(node, machines)));
    let home = servers.first().copied().or(machines.first()).map(|machine| machine.vpc_id.clone());
    let home = home.or(draft.list("Vpc").into_iter().next()).unwrap_or_default();
    let found = match way.needs_a_vpc {
        true if draft.is_open("SubnetIds") => {
            let in_use = Vec::from_iter(machines.iter().map(|machine| machine.subnet_id.as_str()));
            let (found, is_ipv6) = read_network(site, &home, draft).choose(&in_use);
            draft.offer("DualStack", is_ipv6);
            found
        }
        _ => Found::sure("", "The API server is public, so the function runs outside a VPC."),
    };
    draft.settle("subnets", "SubnetIds", found);
    let vpc = examine_given_subnets(site, draft).unwrap_or(home);

    let (subnets, groups) = (draft.get("SubnetIds").to_owned(), draft.get("SecurityGroupIds").to_owned());
    if subnets.is_empty() || !groups.is_empty() && !draft.was_given("ApiSecurityGroupId") {
        ["SecurityGroupVpc", "ApiSecurityGroupId"].iter().for_each(|name| draft.set(name, ""));
        match subnets.is_empty() {
            true => {
                [("SecurityGroupIds", ""), ("DualStack", "false")].iter().for_each(|(name, off)| draft.set(name, off))
            }
            false => draft.settle("security group", "SecurityGroupIds", Found::unsure("", "")),
        }
        return;
    }
    draft.set("SecurityGroupIds", "");
    if draft.get("SecurityGroupVpc").is_empty() {
        draft.reopen(&["SecurityGroupVpc", "ApiSecurityGroupId", "ApiPort"]);
    }
    draft.offer("SecurityGroupVpc", vpc);
    let first = draft.list("ApiServer").first().and_then(|server| Url::parse(server).ok());
    let host = first.as_ref().and_then(Url::domain);
    let balancer = host
        .filter(|_| draft.is_open("ApiPort") || draft.is_open("ApiSecurityGroupId"))
        .and_then(|host| load_balancer(site, host));
    let dialled = first.as_ref().and_then(Url::port_or_known_default).unwrap_or(6443);
    let port = servers::guarded_port(balancer.as_ref(), dialled, way.listening_port);
    draft.offer("ApiPort", port);
    let found = match draft.is_open("ApiSecurityGroupId") {
        true => guarding_group(site, host, balancer.as_ref(), &servers, machines, port),
        false => Found::unsure("", ""),
    };
    draft.settle("security group", "ApiSecurityGroupId", found);
}

/// Returns their VPC.
fn examine_given_subnets(site: &Site, draft: &mut Draft) -> Option<String> {
    let ids = Some(draft.list("SubnetIds")).filter(|ids| draft.was_given("SubnetIds") && !ids.is_empty())?;
    let subnets: Vec<Subnet> = site.tools.describe("subnets", &[("subnet-id", &ids.join(","))], "Subnets").ok()?;
    let vpc = subnets.first()?.vpc_id.clone();
    if let Some(is_dual) = read_network(site, &vpc, draft).dual_stack_in(&ids) {
        draft.reopen(&["DualStack"]);
        draft.offer("DualStack", is_dual);
    }
    Some(vpc)
}

fn read_network(site: &Site, vpc: &str, draft: &Draft) -> Network {
    let is_set = |parameter| !draft.get(parameter).is_empty();
    let uses = [
        ("ec2", "Vpc"),
        ("secretsmanager", "KubeconfigSecret"),
        ("ssm", "KubeconfigParameter"),
        ("sts", "ApiAudience"),
        ("sns", "NotifyTopic"),
    ];
    let (tools, filter) = (&site.tools, &[("vpc-id", vpc)]);
    Network {
        region: tools.region.clone(),
        services: uses
            .into_iter()
            .filter(|(service, by)| *service == "ec2" || is_set(by))
            .map(|(service, _)| service)
            .collect(),
        subnets: tools.describe("subnets", filter, "Subnets"),
        tables: tools.describe("route-tables", filter, "RouteTables"),
        gateways: tools.describe("nat-gateways", filter, "NatGateways"),
        endpoints: tools.describe("vpc-endpoints", filter, "VpcEndpoints"),
    }
}

fn load_balancer(site: &Site, host: &str) -> Option<LoadBalancer> {
    let all: Vec<LoadBalancer> =
        site.tools.read(&["elbv2", "describe-load-balancers", "--query", "LoadBalancers"]).ok()?;
    all.into_iter().find(|balancer| balancer.dns_name.eq_ignore_ascii_case(host))
}

fn guarding_group(
    site: &Site,
    host: Option<&str>,
    balancer: Option<&LoadBalancer>,
    servers: &[&Ec2Instance],
    machines: &[Ec2Instance],
    port: u16,
) -> Found {
    let ids =
        BTreeSet::from_iter(servers.iter().flat_map(|server| &server.security_groups).map(|it| it.group_id.as_str()));
    let groups = match ids.len() {
        0 | 1 => Vec::new(),
        _ => site
            .tools
            .describe("security-groups", &[("group-id", &Vec::from_iter(ids).join(","))], "SecurityGroups")
            .unwrap_or_default(),
    };
    let found = servers::guarding_group(balancer, servers, &Vec::from_iter(machines), &groups, port);
    match host.filter(|_| balancer.is_none() && found.standing == Standing::Found) {
        Some(host) => Found::unsure(
            found.value,
            format!(
                "{} Whether {host} is a load balancer with a group of its own is unknown; if it is, pass --api-security-group.",
                found.why
            ),
        ),
        None => found,
    }
}
