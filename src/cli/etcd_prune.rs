//! `etcd-prune`: remove the etcd member that a dead kubeadm server left behind.

use std::collections::BTreeSet;

use super::args::EtcdOptions;
use super::command::{Exit, deadline};
use super::question::confirm;
use super::terminal::{self, Table};
use crate::clients::{Clients, LiveReaper};
use crate::decide::EtcdFacts;
use crate::etcd::Etcd;
use crate::failure::{Failure, Kind};
use crate::model::{Health, Member};
use crate::reaper::{Cloud, Cluster};
use crate::text::count;

const REMOVAL: &str = "remove-member";

pub async fn run(clients: &Clients, options: &EtcdOptions) -> Result<Exit, Failure> {
    let etcd = Etcd::open(&options.endpoint, &options.cacert, &options.cert, &options.key)?;
    let reaper = clients.reaper()?;
    let facts = survey(&etcd, &reaper).await?;
    terminal::print(&render(&facts))?;
    let removable: Vec<_> = facts.members.iter().filter(|member| facts.removal(member).is_ok()).collect();
    let Some(member) = removable.first() else {
        return match facts.members.iter().filter(|member| member.health != Health::Healthy).count() {
            0 => terminal::print("\nEvery member is healthy. Nothing to do.\n").map(|()| Exit::Success),
            unwell => {
                terminal::print(&ways_out(&facts))?;
                Err(refusal(format!("No member may be removed, with {} not healthy", count(unwell, "member"))))
            }
        };
    };
    let label = format!("member {:x} ({})", member.id, member.name.escape_default());
    if clients.settings.dry_run {
        return terminal::print(&format!("\n{label} would be removed (dry run)\n")).map(|()| Exit::Success);
    }
    if !confirm(
        &reaper.cluster.api,
        &format!("Remove {label} from etcd? It cannot rejoin with its old data."),
        options.asking,
    )
    .await
    {
        return Ok(Exit::Declined);
    }
    // The question may have stood for minutes.
    let facts = survey(&etcd, &reaper).await?;
    let removal = facts.members.iter().find(|now| now == member).ok_or_else(|| "it has changed".to_owned());
    let removal = removal.and_then(|member| facts.removal(member).map_err(|objection| objection.why));
    let removal = removal.map_err(|why| refusal(format!("The {label} may no longer be removed: {why}")))?;
    // Before the call too, so that even a process that is killed leaves a trace of it.
    tracing::info!(sending = REMOVAL, member = label, "Sending {REMOVAL} for etcd's {label}.");
    etcd.remove(removal).await?;
    tracing::info!(
        action = REMOVAL,
        member = label,
        "An operator removed etcd's {label}: it is silent, with no Node and no instance."
    );
    let more = if removable.len() > 1 { "Next: Run this again for the next member.\n" } else { "" };
    terminal::print(&format!("{label} removed\n{more}")).map(|()| Exit::Success)
}

fn ways_out(facts: &EtcdFacts) -> String {
    let unwell = facts.members.iter().filter(|member| member.health != Health::Healthy);
    let line =
        |member: &Member| Some(format!("Next: Member {:x}. {}.\n", member.id, facts.removal(member).err()?.way_out));
    unwell.filter_map(line).fold("\n".into(), |all, line| all + &line)
}

fn refusal(cause: String) -> Failure {
    Failure::new(Kind::Refused, cause, "Settle the doubt that is named, and run this again")
}

async fn survey(etcd: &Etcd, reaper: &LiveReaper) -> Result<EtcdFacts, Failure> {
    let (members, deadline) = (etcd.members().await?, deadline(&reaper.settings));
    let nodes = reaper.cluster.list_nodes(deadline).await?;
    let addresses: Vec<_> = members.iter().filter_map(Member::peer_addresses).flatten().collect();
    let servers = nodes.iter().filter(|node| node.control_plane);
    let regions: BTreeSet<_> = servers.flat_map(|node| node.regions.clone()).chain(reaper.cloud.home()).collect();
    let mut holders = Vec::new();
    for region in regions {
        holders.extend(reaper.cloud.holders(&region, &reaper.settings.vpcs, &addresses, deadline).await?);
    }
    Ok(EtcdFacts { members, nodes, holders })
}

fn render(facts: &EtcdFacts) -> String {
    let mut table = Table::new(&["MEMBER", "NAME", "PEER URL", "HEALTH", "NODE", "INSTANCE", "VERDICT"]);
    for member in &facts.members {
        let instance = facts.instance_of(member).map(|holder| format!("{} ({})", holder.instance.id, holder.state));
        table.plain_row(&[
            &format!("{:x}", member.id),
            if member.name.is_empty() { "-" } else { &member.name },
            &member.peer_urls.join(","),
            &member.health.to_string(),
            facts.node_of(member).map_or("-", |node| &node.name),
            instance.as_deref().unwrap_or("-"),
            &facts.removal(member).map_or_else(|objection| format!("keep: {}", objection.why), |_| "remove".into()),
        ]);
    }
    table.render()
}
