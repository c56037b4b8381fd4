//! Who is paged, and what else the user may want. None of it is turned on unasked.

use super::draft::Draft;
use super::draft::Found;
use super::inventory::Ec2Instance;
use super::placement;
use super::site::{Site, soon};
use crate::decide::exclusion_from_prune;
use crate::model::{Pin, keys};
use crate::reaper::Cluster;
use crate::text::{count, quoted};

/// With fewer, the controller manager clears a lost zone soon enough.
const NODES_WORTH_EVICTING: usize = 10;

/// Returns whether anybody is.
pub fn paging(site: &Site, draft: &mut Draft) -> bool {
    let (topic, email) = (draft.get("AlarmTopicArn"), draft.get("AlarmEmail"));
    let found = match (topic, email) {
        ("", "") => Found::sure("nobody", "Pass --alarm-email or --alarm-topic."),
        ("", _) => Found::sure(
            email,
            "The stack has a topic for it. Alarms arrive once the link in AWS's first email has been followed.",
        ),
        _ => {
            let query = ["sns", "get-topic-attributes", "--topic-arn", topic, "--query", "Attributes.KmsMasterKeyId"];
            match site.tools.read::<Option<String>>(&query).map(Option::unwrap_or_default) {
                Ok(key) if key.is_empty() => Found::sure(topic, "It exists, and is not encrypted."),
                Ok(key) if key.ends_with("alias/aws/sns") => Found::blocked(
                    "CloudWatch cannot publish to a topic under AWS's own key, so every page would be lost. Give the topic a key of yours, or name another",
                ),
                Ok(_) => Found::unsure(
                    topic,
                    "Its key must let cloudwatch.amazonaws.com use kms:Decrypt and kms:GenerateDataKey*.",
                ),
                Err(refusal) if refusal.says("(NotFound)") => {
                    Found::blocked("The alarm topic does not exist in this region. Check --alarm-topic")
                }
                Err(refusal) => {
                    Found::unsure(topic, format!("Whether it takes alarms is unknown, since {}.", refusal.why))
                }
            }
        }
    };
    let is_anybody = !topic.is_empty() || !email.is_empty();
    draft.note("paged", found);
    is_anybody
}

pub async fn suggest(site: &Site, machines: &[Ec2Instance], draft: &mut Draft) {
    let (name, mut next) = (&site.name, Vec::new());
    let again = "run setup again with";
    let backlog = site.nodes.iter().filter(|node| exclusion_from_prune(node).is_none()).count();
    if backlog > 0 {
        next.push(format!(
            "The function will leave {}, down and never adopted. Run `ec2-node-reaper prune --function {name} --region {}`.",
            count(backlog, "Node"),
            site.tools.region
        ));
    }
    let volumes = site.clients.cluster().volumes(soon()).await.unwrap_or_default();
    let is_a_host = |pin: &Pin| [keys::HOSTNAME, Pin::NAME].contains(&pin.key.as_str());
    let local = volumes.iter().filter(|volume| volume.terms.iter().flatten().any(is_a_host)).count();
    if local > 0 && draft.get("LocalVolumes") != "true" {
        next.push(format!(
            "The cluster has {} on a Node's own disk, whose pods cannot move. To have disposable claims deleted, {again} --local-volumes (docs/after-a-delete.md).",
            count(local, "volume")
        ));
    }
    if draft.get("Evict") != "true" {
        let when = if site.nodes.len() < NODES_WORTH_EVICTING { "If the cluster grows: when" } else { "When" };
        next.push(format!(
            "{when} 30 Nodes die at once, the last volume moves about 250 s after NotReady. That is about 40 s with the controller manager's limit raised, \
             and about 5 s if you {again} --evict, which lets the function delete pods (docs/lost-zone.md)."
        ));
    }
    if let Some(tag) = placement::cluster_tag(&Vec::from_iter(machines)).filter(|_| draft.get("ClusterTag").is_empty())
    {
        next.push(format!("To hear of instances that never join, {again} --cluster-tag {}.", quoted(tag)));
    }
    draft.next = next;
}
