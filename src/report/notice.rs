//! The trace that each change leaves, in words: a log line, and a Kubernetes Event on the Node.

use jiff::Timestamp;

use super::case::Case;
use super::follow_up::left_by;
use super::way_out::way_out;
use crate::decide::{Reason, Warrant};
use crate::model::{Change, Evidence, Lease, Node, Outage};
use crate::text::{excerpt, span};

/// Room for a few follow-ups. The report has them all.
const LONGEST_MESSAGE: usize = 1000;

#[derive(Clone, Debug)]
pub struct Notice {
    pub node: String,
    pub uid: String,
    pub at: Timestamp,
    /// The Event's reason, such as `NodeDeleted`.
    pub reason: &'static str,
    pub warning: bool,
    pub message: String,
    /// What makes two of them the same Event, which Kubernetes then stores only once.
    pub identity: Option<String>,
    pub outage: Option<Outage>,
}

impl Notice {
    /// The reason of an Event about a drill's stand-in, and the message of a log line about any instance.
    pub const EVENT_ARRIVED: &str = "EventArrived";

    pub const STRANDED: &str = "NodeStranded";

    pub fn event_arrived(node: &Node, at: Timestamp) -> Self {
        Self::plain(node, Self::EVENT_ARRIVED, "The event about its instance has reached the function.", at)
    }

    fn plain(node: &Node, reason: &'static str, message: &str, at: Timestamp) -> Self {
        let (uid, message) = (node.uid.clone(), excerpt(message, LONGEST_MESSAGE));
        Self { node: node.name.clone(), uid, at, reason, warning: false, message, identity: None, outage: None }
    }

    /// `change` is the warrant's, or all the pods of the eviction that it is a part of.
    pub fn new(warrant: &Warrant, change: &Change, at: Timestamp) -> Self {
        let node = &warrant.node;
        let instance = node.instance().map_or_else(String::new, |instance| instance.id.to_string());
        let state = match &warrant.evidence {
            Some(Evidence::Terminated(_)) => "is terminated".into(),
            Some(Evidence::Alive(details)) => format!("is {}", details.state),
            _ => "is no longer known to EC2".into(),
        };
        let grounds = format!(
            "instance {instance} {state}, and the Node has not been Ready for {}",
            span(at.duration_since(node.since))
        );
        let follow_ups = follow_ups(warrant);
        let (reason, message) = match change {
            Change::Release => {
                ("NodeReleased", format!("Tainted out-of-service so that pods and volumes can move: {grounds}."))
            }
            Change::Delete if warrant.reason == Reason::Ordered => (
                "NodeDeleted",
                format!(
                    "Deleted by an operator: no instance holds its address, and the Node has not been Ready for {}.{follow_ups}",
                    span(at.duration_since(node.since))
                ),
            ),
            Change::Delete => ("NodeDeleted", format!("Deleted: {grounds}.{follow_ups}")),
            Change::Restore => ("NodeRestored", "Took our out-of-service taint off: the machine is alive.".into()),
            Change::Mark(_) => (
                "InstanceMismatch",
                format!(
                    "The kubelet went on heartbeating although instance {instance} {state}. This Node will not be released or deleted."
                ),
            ),
            Change::Unmark => ("InstanceMismatchCleared", format!("EC2 lists instance {instance} alive.")),
            Change::Adopt(instance) => {
                let how = if warrant.reason == Reason::Ordered { "an operator" } else { "its address" };
                ("NodeAdopted", format!("Identified by {how} as instance {}.", instance.id))
            }
            Change::Stop(_) => ("InstanceStopped", format!("An operator stopped instance {instance} by force.")),
            Change::Evict(_) => (
                "PodsDeleted",
                format!("Deleted the pods {}, so that their volumes can move: {grounds}.", objects(change)),
            ),
            Change::DeleteClaims(_) => {
                ("ClaimDeleted", format!("Deleted the claim {} on its local volume: {grounds}.", objects(change)))
            }
            Change::Clean => ("NodeCleaned", "An operator took our taint and annotations off.".into()),
            Change::Update { .. } => ("NodeUpdated", "An operator filled in its providerID and labels.".into()),
        };
        let warning = matches!(change, Change::Restore | Change::Mark(_)) || !follow_ups.is_empty();
        Self { warning, ..Self::plain(node, reason, &message, at) }
    }

    pub fn unconfirmed(warrant: &Warrant, at: Timestamp) -> Self {
        let message = excerpt(&(Self::doubt(&warrant.change) + &follow_ups(warrant)), LONGEST_MESSAGE);
        Self { reason: "ChangeUnconfirmed", warning: true, message, ..Self::new(warrant, &warrant.change, at) }
    }

    /// The step from one state of a Node's outage to the next.
    pub fn of_outage(case: &Case, earlier: Option<&Outage>, outage: &Outage, at: Timestamp) -> Self {
        let (node, earlier) = (&case.node, earlier.filter(|earlier| !earlier.is_over));
        let down = span(at.duration_since(outage.since));
        let (reason, message) = match earlier {
            _ if outage.is_over && node.is_ready() => ("NodeRecovered", format!("It is back, after {down}.")),
            _ if outage.is_over => ("NodeVacated", format!("No workload waits on it any more, after {down}.")),
            _ if outage.stranded != earlier.and_then(|earlier| earlier.stranded) => {
                let instance = node.identity.instance().map(|instance| format!(", on instance {}", instance.id));
                let way_out = way_out(case, at);
                (Self::STRANDED, format!("Its workload waits for a person{}. {way_out}", instance.unwrap_or_default()))
            }
            Some(earlier) if earlier.paged != outage.paged => ("NodePaged", "Its page was sent.".into()),
            _ if outage.booted != earlier.and_then(|earlier| earlier.booted) => {
                ("NodeBooting", "It is down, and its instance has just started.".into())
            }
            Some(_) => ("NodeStillDown", format!("It has been down for {down}.")),
            None => ("NodeDown", format!("It has been down for {down}, with {} attached.", node.volumes_in_words())),
        };
        let (warning, outage) = (reason == Self::STRANDED, Some(outage.clone()));
        Self { warning, outage, ..Self::plain(node, reason, &message, at) }
    }

    /// One line for each change in a Node's standing, which outlasts the Event and EC2's memory.
    pub fn log_standing(&self, case: &Case) {
        let evidence = case.evidence.as_ref();
        tracing::info!(
            standing = self.reason,
            node = self.node,
            uid = self.uid,
            instance = case.node.identity.instance().map(|instance| instance.id.as_str()),
            evidence = evidence.map(<&str as From<&Evidence>>::from),
            instance_state = case.live().map(|live| live.state.to_string()),
            state_reason = evidence.and_then(Evidence::state_reason),
            reason = case.reason.code(),
            "{}",
            self.message
        );
    }

    pub fn doubt(change: &Change) -> String {
        let object = if change.is_preliminary() { objects(change) } else { "the Node".into() };
        format!(
            "Our {} got no answer, and {object} could not be read afterwards: it may have been applied.",
            change.name()
        )
    }
}

fn follow_ups(warrant: &Warrant) -> String {
    left_by(warrant).iter().map(|follow_up| format!(" {follow_up}")).collect()
}

fn objects(change: &Change) -> String {
    change.objects().iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// A line has `action` once the change is made, and `sending` before it.
pub fn log(warrant: &Warrant, applied: bool, message: &str) {
    let (node, change) = (&warrant.node, warrant.change.name());
    let change_objects = Some(objects(&warrant.change)).filter(|objects| !objects.is_empty());
    let lease = match warrant.lease {
        Some(Lease::Renewed(at)) => at.to_string(),
        Some(Lease::Posted(at)) => format!("status posted at {at}"),
        Some(Lease::Missing) => "missing".into(),
        None => "not read".into(),
    };
    tracing::info!(
        action = applied.then_some(change),
        sending = (!applied).then_some(change),
        objects = change_objects,
        node = node.name,
        uid = node.uid,
        instance = node.instance().map(|instance| instance.id.as_str()),
        evidence = warrant.evidence.as_ref().map(<&str as From<&Evidence>>::from),
        state_reason = warrant.evidence.as_ref().and_then(Evidence::state_reason),
        reason = warrant.reason.code(),
        ready = %node.ready,
        since = %node.since,
        lease,
        "{message}"
    );
}
