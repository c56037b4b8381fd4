//! Each hop in turn, from the settings to EC2.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;

use super::checkup::{Checks, Checkup, Credential, Status};
use super::confinement::{check_kill_switch, check_policy, check_privilege};
use super::nodes::{check_nodes, check_vpc};
use crate::aws::probe_topic;
use crate::clients::{Clients, LiveReaper};
use crate::decide::{ReleaseMode, Stopped};
use crate::failure::{Failure, Kind};
use crate::kubernetes::{Api, Connection, Right, probe};
use crate::model::{Evidence, Instance, InstanceId};
use crate::net::Deadline;
use crate::reaper::Cloud;
use crate::settings::{KubeconfigSource, Settings};
use crate::text::{count, span};

const SERVER_PATIENCE: Duration = Duration::from_secs(5);
/// Any well-formed id shows whether EC2 answers the call that the loop makes.
const PROBE_INSTANCE: &str = "i-00000000000000000";
const PROBE_VPC: &str = "vpc-00000000000000000";
/// Reserved for documentation.
const PROBE_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));

pub async fn examine(clients: Result<&Clients, &Failure>, deadline: Deadline) -> Checkup {
    let mut checks = Checks::default();
    checks.add("version", Status::Pass, concat!("ec2-node-reaper ", env!("CARGO_PKG_VERSION")));
    // A reaper of its own, so that the stored kubeconfig is what gets tested, not a cached one.
    match clients.map_err(Clone::clone).and_then(|clients| Ok((clients, clients.reaper()?))) {
        Err(failure) => checks.add("settings", Status::Fail, failure),
        Ok((clients, reaper)) => {
            check_settings(&mut checks, &clients.settings);
            let cluster_works = check_connection(&mut checks, clients, &reaper.cluster.api, deadline.halfway()).await
                && check_rights(&mut checks, &reaper, deadline.halfway()).await;
            if check_ec2(&mut checks, &reaper, deadline.halfway()).await && cluster_works {
                let cases = check_nodes(&mut checks, &reaper, deadline).await;
                check_vpc(&mut checks, &reaper, &cases, deadline).await;
                check_privilege(&mut checks, &reaper.cluster.api, deadline).await;
                if let Some(case) = cases.first() {
                    check_policy(&mut checks, &reaper.cluster.api, &case.node.name, deadline).await;
                    check_kill_switch(&mut checks, &reaper.cluster.api, &case.node.name, deadline).await;
                }
            }
            if let Some(topic) = &clients.settings.notify_topic {
                let answer = probe_topic(&reaper.cloud.0, topic, deadline.halfway()).await;
                let hop =
                    ("notify", Status::Pass, "SNS answers, and does not deny us the topic. Nothing was published.");
                checks.hops(&[hop], answer.as_ref().err().map(|refusal| (0, &refusal.failure)));
                if answer.is_err_and(|refusal| refusal.is_denial) {
                    checks.blame(Credential::Aws);
                }
            }
            if let Some(topic) = &clients.settings.alarm_topic {
                let (status, detail) = match probe_topic(&reaper.cloud.0, topic, deadline.halfway()).await {
                    Ok(()) => (Status::Pass, "SNS answers, so a page also names its Node.".into()),
                    Err(refusal) => {
                        (Status::Warn, format!("Alarms page, but nothing names the Node. {}", refusal.failure))
                    }
                };
                checks.add("alarm-topic", status, detail);
            }
        }
    }
    if !checks.0.iter().any(|check| check.name == "nodes") {
        checks.add("nodes", Status::Skipped, "Mend the failure above, and run doctor again for the checks behind it.");
    }
    checks.finish()
}

fn check_settings(checks: &mut Checks, settings: &Settings) {
    let summary = format!(
        "Grace {}, release {}, stopped {}, forgotten limit {}.",
        span(settings.grace),
        settings.release,
        settings.stopped,
        settings.forgotten_limit
    );
    let warning = if settings.dry_run {
        " This is a dry run: unset REAPER_DRY_RUN to let it act."
    } else if settings.adopt && settings.vpcs.is_empty() {
        " Adoption is on, but matches no address until REAPER_VPC is set."
    } else if (settings.stopped, settings.release) == (Stopped::Release, ReleaseMode::Off) {
        " REAPER_STOPPED=release does nothing while REAPER_RELEASE is off."
    } else {
        ""
    };
    checks.add("settings", if warning.is_empty() { Status::Pass } else { Status::Warn }, summary + warning);
}

async fn check_connection(checks: &mut Checks, clients: &Clients, api: &Api, deadline: Deadline) -> bool {
    let connection = api.connection(deadline).await;
    let read = format!("Read the {}.", clients.loader.describe());
    let blamed =
        connection.as_ref().err().map(|failure| (usize::from(failure.kind == Kind::KubeconfigInvalid), failure));
    let [origin, form] = match clients.loader.source {
        KubeconfigSource::Role(_) => ["role-token", "api-settings"],
        _ => ["secret", "kubeconfig"],
    };
    checks.hops(&[(origin, Status::Pass, &read), (form, Status::Pass, "It is complete and usable.")], blamed);
    let Ok(connection) = connection else { return false };

    let verified =
        connection.config.cluster_url.scheme_str() == Some("https") && !connection.config.accept_invalid_certs;
    let tls = match verified {
        true => (Status::Pass, "The server's certificate is trusted."),
        false => (Status::Warn, "The server is not verified. Use https://, with the cluster's certificate authority."),
    };
    let now = Timestamp::now();
    let validity = connection.validity();
    let credential = match validity.map(|it| (it.ends_soon(now), span(it.until.duration_since(now)))) {
        Some((_, left)) if validity.is_some_and(|it| it.is_of_the_authority) => (
            Status::Warn,
            format!("The cluster's certificate authority expires in {left}. Renew it, and run setup again."),
        ),
        None if connection.signs_in_by_role() => {
            (Status::Pass, "Accepted. It renews itself, and nothing is stored.".into())
        }
        None => (Status::Pass, "Accepted. It does not say when it expires.".into()),
        Some((true, left)) => {
            (Status::Warn, format!("It expires in {left}. Store a new one from `ec2-node-reaper kubeconfig`."))
        }
        Some((false, left)) => (Status::Pass, format!("Accepted. It expires in {left}.")),
    };
    check_each_server(checks, &connection, deadline.halfway()).await;
    if clients.settings.api.search.is_some() {
        check_server_search(checks, &connection, deadline.halfway()).await;
    }
    let answer = Right::LIST_NODES.is_held(api, deadline).await;
    let hop = |failure: &Failure| match failure.kind {
        Kind::KubernetesTls => 1,
        Kind::KubernetesUnauthorized | Kind::KubernetesForbidden => 2,
        _ => 0,
    };
    let reached = format!("Reached {}.", api.server().unwrap_or_default());
    let hops = [
        ("api-server", Status::Pass, reached.as_str()),
        ("tls", tls.0, tls.1),
        ("credential", credential.0, &credential.1),
    ];
    checks.hops(&hops, answer.as_ref().err().map(|failure| (hop(failure), failure)))
}

/// One that fails is only a warning: the hops behind this show whether any works.
async fn check_each_server(checks: &mut Checks, connection: &Connection, deadline: Deadline) {
    let servers: Vec<_> = connection.at_each_server().collect();
    if servers.len() == 1 {
        return;
    }
    let deadline = deadline.min(Deadline::after(SERVER_PATIENCE));
    for (server, answer) in servers.iter().zip(join_all(servers.iter().map(|it| probe(it, deadline))).await) {
        let name = format!("server: {}", server.server());
        match answer {
            Ok(()) => checks.add(name, Status::Pass, "It answers."),
            Err(failure) => checks.add(name, Status::Warn, failure),
        }
    }
}

/// It is needed only once the listed servers are gone, which is too late to find that it does not work.
async fn check_server_search(checks: &mut Checks, connection: &Connection, deadline: Deadline) {
    let candidates = match connection.at_each_candidate(deadline).await {
        Ok(candidates) => candidates,
        Err(failure) => return checks.add("find-servers", Status::Warn, failure),
    };
    let deadline = deadline.min(Deadline::after(SERVER_PATIENCE));
    let proven = join_all(candidates.iter().map(|it| probe(it, deadline))).await.iter().flatten().count();
    let found =
        format!("EC2 names {}, of which {proven} answered as an API server.", count(candidates.len(), "instance"));
    match proven {
        0 => checks.add("find-servers", Status::Warn, format!("{found} Check REAPER_FIND_SERVERS, and that the servers' certificates have the names kubernetes and kubernetes.default.svc.")),
        _ => checks.add("find-servers", Status::Pass, found),
    }
}

async fn check_rights(checks: &mut Checks, reaper: &LiveReaper, deadline: Deadline) -> bool {
    let mut can_read = true;
    for right in &reaper.cluster.rights {
        let held = right.is_held(&reaper.cluster.api, deadline).await;
        can_read &= held == Ok(true) || !right.is_needed(true);
        let is_denied = held == Ok(false);
        let (status, detail) = match held {
            Ok(true) => (Status::Pass, "Allowed.".into()),
            Ok(false) => (
                if right.is_needed(reaper.settings.dry_run) { Status::Fail } else { Status::Warn },
                format!(
                    "Denied{}. Apply {}.",
                    right.loss.map(|loss| format!(", so {loss}")).unwrap_or_default(),
                    right.manifest
                ),
            ),
            Err(failure) => (Status::Fail, failure.message),
        };
        checks.add(format!("rbac: {right}"), status, detail);
        if is_denied {
            checks.blame(Credential::Kubernetes);
        }
    }
    can_read
}

async fn check_ec2(checks: &mut Checks, reaper: &LiveReaper, deadline: Deadline) -> bool {
    let region = &reaper.cloud.0.config.region;
    let probe: Vec<_> = InstanceId::parse(PROBE_INSTANCE)
        .map(|id| Instance { region: region.clone(), zone: None, id })
        .into_iter()
        .collect();
    let failure = reaper.cloud.look_up(&probe, deadline).await.values().find_map(Evidence::failure).cloned();
    let hop = ("ec2", Status::Pass, &*format!("DescribeInstances works in {region}."));
    let works = checks.hops(&[hop], failure.as_ref().map(|failure| (0, failure)));
    if failure.is_some_and(|failure| failure.kind == Kind::Ec2Denied) {
        checks.blame(Credential::Aws);
    }
    if works {
        check_network_rights(checks, reaper, deadline).await;
    }
    works
}

async fn check_network_rights(checks: &mut Checks, LiveReaper { cloud, .. }: &LiveReaper, deadline: Deadline) {
    let region = &cloud.0.config.region;
    let subnets = cloud.subnets(region, &[PROBE_VPC.into()], deadline).await.map(|it| it.is_some());
    let interfaces = cloud.interfaces(region, &[PROBE_ADDRESS], deadline).await.map(|it| it.is_some());
    for (action, answer) in [("DescribeSubnets", subnets), ("DescribeNetworkInterfaces", interfaces)] {
        let (status, detail) = match answer {
            Ok(true) => (Status::Pass, "Allowed.".into()),
            Ok(false) => (
                Status::Warn,
                format!(
                    "Denied, so a Node that EC2 has forgotten waits for an hour. Allow ec2:{action}, as this release's role does."
                ),
            ),
            Err(failure) => (Status::Fail, failure.message),
        };
        checks.add(format!("ec2: {action}"), status, detail);
    }
}
