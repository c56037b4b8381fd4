"""Every guard against harming a live Node, how to remove it, and the tests that must notice."""

from __future__ import annotations

from typing import NamedTuple


class Guard(NamedTuple):
    name: str
    path: str
    code: str
    without: str
    # Arguments of `cargo test`.
    tests: str


UNIT = "--bin ec2-node-reaper -- --skip simulation"
TIMING = "--bin ec2-node-reaper timing"
HISTORIES = "--bin ec2-node-reaper histories"

TABLE, CENSUS = "src/decide/table.rs", "src/decide/census.rs"
HANDLE, OBSERVE = "src/reaper/handle.rs", "src/reaper/observe.rs"
EC2, API = "src/aws/ec2.rs", "src/kubernetes/api.rs"


def e2e(name: str) -> str:
    return f"--test e2e {name}"


# fmt: off
GUARDS = [
    Guard("selector and skip", "src/model/node.rs", ".filter(|_| self.in_scope)", "", UNIT),
    Guard("finalizing", TABLE, "if node.deleting_since.is_some()", "if false", UNIT),
    Guard("mismatch mark", TABLE, "Some(mark) = node.mismatch",
          "Some(mark) = node.mismatch.filter(|_| false)", UNIT),
    Guard("Ready", TABLE, "else if node.is_ready()", "else if false", UNIT),
    Guard("unknown evidence", TABLE, "None | Some(Evidence::Unknown(_))", "None", UNIT),
    Guard("live instance", TABLE, "matches!(facts.evidence, Some(Evidence::Alive(_)))", "false",
          UNIT),
    Guard("unreadable Lease", TABLE, "facts.lease == Lease::Unknown", "false", HISTORIES),
    Guard("renewed Lease", TABLE, "heartbeating_until(node.ready, now) {",
          "heartbeating_until(node.ready, now).filter(|_| false) {", HISTORIES),
    Guard("slow clock", "src/model/lease.rs", "=> SILENT_AFTER_READY_FALSE", "=> SILENT_AFTER",
          UNIT),
    Guard("grace", TABLE, "now < grace_end", "false", UNIT),
    Guard("no release on absence in the grace", TABLE,
          "{ .. } if facts.evidence == Some(&Evidence::Terminated)", "{ .. }", HISTORIES),
    Guard("blind: a Ready Node is absent", CENSUS, "&& !is_new(node, now)", "&& false", UNIT),
    Guard("blind: a Node is marked", CENSUS, "node.mismatch == Some(Mismatch::Absent)", "false",
          UNIT),
    Guard("unproven: new Node", TABLE, "proven.min(later(node.created, NEW_NODE))", "now",
          HISTORIES),
    Guard("unproven: control plane", TABLE, "if node.control_plane", "if false", UNIT),
    Guard("unproven: guessed region", TABLE, "region_guessed: true, .. })", ".. } if false)", UNIT),
    Guard("unproven: no witness", TABLE, "!census.has_witness(&instance.region)", "false", UNIT),
    Guard("forgotten limit", TABLE, "> settings.forgotten_limit", "> 999", UNIT),
    Guard("the limit spans a run", CENSUS, "self.forgotten.extend(deleted_uids);", "", TIMING),
    Guard("unread Leases count", CENSUS, "facts.lease == Lease::Unknown", "false", UNIT),
    Guard("Ceph", TABLE, "!node.uses_ceph", "true", UNIT),
    Guard("taint comes off", TABLE, "if node.has_our_taint() &&", "if false &&", HISTORIES),
    Guard("marking", TABLE, "if !facts.outlived_instance", "if true", HISTORIES),
    Guard("a mark needs a renewal", "src/decide/mismatch.rs", "lease != first &&", "", HISTORIES),
    Guard("look at Ready Nodes", "src/reaper/run.rs", "self.audit(&mut cases).await;", "",
          HISTORIES),
    Guard("evidence is asked again", OBSERVE,
          "case.evidence_seen.is_some_and(|seen| seen.is_fresh(self.round))",
          "case.evidence_seen.is_some()", TIMING),
    Guard("census is taken again", OBSERVE, "taken.is_fresh(self.round)", "true", TIMING),
    Guard("a failed census is unknown", OBSERVE, "return Err(failure.clone());", "",
          e2e("zone_outage")),
    Guard("another machine's evidence is dropped", "src/reaper/case.rs",
          "if !same_node || node.instance() != self.node.instance()", "if false",
          e2e("same_name_node")),
    Guard("Lease is read in each round", OBSERVE, "seen.is_from(self.round))", "true)",
          e2e("not_sent_again")),
    Guard("no write on a stale Lease", API, "call.send_by.is_some_and(Deadline::has_passed)",
          "false", e2e("stale_lease")),
    Guard("delete precondition: uid", "src/kubernetes/patch.rs", '"uid": node.uid, ', "",
          e2e("every_write_carries")),
    Guard("delete precondition: resourceVersion", "src/kubernetes/patch.rs",
          ', "resourceVersion": node.resource_version', "", e2e("came_back")),
    Guard("patch precondition", "src/kubernetes/patch.rs",
          'patch["metadata"]["resourceVersion"] = resource_version.into();', "",
          e2e("not_overwritten")),
    Guard("a proxy's 404", "src/kubernetes/errors.rs",
          '(404, "NotFound") if Some(status.details.name.as_str()) == object', "(404, _)",
          e2e("unreadable_lease")),
    Guard("dry run", HANDLE, "self.reaper.settings.dry_run ||", "", e2e("a_dry_run")),
    Guard("only what was shown", HANDLE, "!(self.request.permit)(&case.node, &change)", "false",
          e2e("no_more_than_it_showed")),
    Guard("every page", EC2, "if token.is_none()", "if true", e2e("last_page")),
    Guard("NotFound alone", EC2, "batch.len() > 1 &&", "false &&", e2e("named_alone")),
    Guard("alive wins", EC2, "states.min_by_key", "states.max_by_key", e2e("listed_twice")),
    Guard("no redirects", "src/aws/client.rs", "Policy::none()", "Policy::limited(3)",
          e2e("each_fault_keeps")),
    Guard("strict XML lists", "src/aws/ec2_xml.rs", "#[serde(deny_unknown_fields)]", "", UNIT),
    Guard("own partition only", "src/aws/endpoint.rs", "partition != self.region.partition()",
          "false", UNIT),
    Guard("ids in lower case", "src/model/instance.rs", "text.to_ascii_lowercase()", "text.into()",
          UNIT),
    Guard("unknown settings", "src/settings/mod.rs", "!NAMES.contains(&name.as_str())", "false",
          UNIT),
    Guard("adoption: systemUUID", "src/model/identity.rs", ".filter(|_| same_machine)", "", UNIT),
    Guard("adoption: Ready only", "src/decide/adoption.rs", "&& node.is_ready()", "", UNIT),
    Guard("adoption: one instance", "src/decide/adoption.rs", "other != instance", "false", UNIT),
]
# fmt: on
