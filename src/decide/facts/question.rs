//! What can be asked of Kubernetes and EC2, and their answers.

use std::net::Ipv4Addr;
use std::rc::Rc;

use crate::failure::Failure;
use crate::model::{Claim, Details, Evidence, Instance, Lease, Node, Object, Pod, Region, Volume};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Question {
    Nodes,
    Node(String),
    Lease(String),
    /// From the API server's cache: each delete has preconditions, so a stale list is safe.
    Pods(String),
    /// The same, as it is now, to tell whether a delete was applied.
    Survivors(String),
    Volumes,
    /// The claims on a Node's local volumes.
    Claims(String, Vec<Object>),
    Instance(Instance),
    /// Whose primary address is this?
    Address(Region, Ipv4Addr),
}

/// Never empty. Shared, because a census needs the same thousands of answers for each of its Nodes.
pub type Need = Rc<[Question]>;

/// A failure is an answer too: it is not asked again, and the verdict says what it means.
#[derive(Debug)]
pub enum Answer {
    Nodes(Result<Vec<Node>, Failure>),
    Node(String, Result<Option<Box<Node>>, Failure>),
    Lease(String, Result<Lease, Failure>),
    Pods(String, Result<Vec<Pod>, Failure>),
    Survivors(String, Result<Vec<Pod>, Failure>),
    Volumes(Result<Vec<Volume>, Failure>),
    Claims(String, Vec<(Object, Result<Option<Claim>, Failure>)>),
    Instance(Instance, Evidence),
    Address(Region, Ipv4Addr, Result<Vec<Details>, Failure>),
}

impl Question {
    /// The Node, for a question that is asked at once.
    pub fn node(&self) -> Option<&str> {
        match self {
            Self::Node(name) | Self::Lease(name) | Self::Pods(name) | Self::Survivors(name) | Self::Claims(name, _) => {
                Some(name)
            }
            _ => None,
        }
    }
}

/// `Err` with what is missing, if anything is.
pub(in crate::decide) fn require(missing: impl IntoIterator<Item = Question>) -> Result<(), Need> {
    let need: Need = missing.into_iter().collect();
    if need.is_empty() { Ok(()) } else { Err(need) }
}
