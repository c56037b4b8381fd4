//! Finding another of the cluster's servers when one fails.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use k8s_openapi::api::core::v1::Node;
use kube::core::params::ListParams;
use tokio::sync::Mutex;

use super::call::{Call, collection};
use super::connection::{Connection, Server};
use super::errors::Blame;
use crate::failure::Failure;
use crate::net::Deadline;

/// How long a call may hang before we look elsewhere, and how long we look. Together they stay under 5 s.
pub const PATIENCE: Duration = Duration::from_millis(2500);
const SEARCH: Duration = Duration::from_secs(2);
/// Each attempt gets a third of it.
const EC2_TIME: Duration = Duration::from_secs(12);
/// A read has three attempts, and in a cluster that is slow all over the last must be allowed its time.
const MOST_HASTY_MOVES: usize = 2;

#[derive(Default)]
pub struct Failover {
    /// The server that worked last. It outlasts a reload of the kubeconfig.
    pub(super) preferred: Cell<Server>,
    moves: Cell<usize>,
    /// In this run. A server can answer a probe, and still fail every write.
    left: RefCell<BTreeSet<Server>>,
    /// Or every call that fails would search in vain, one after the other.
    rest_until: Cell<Option<Deadline>>,
    searching: Mutex<()>,
}

/// The better comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fitness {
    Healthy,
    FailedBefore,
    SheddingLoad,
}

impl Failover {
    pub fn begin_run(&self) {
        self.moves.set(0);
        self.left.take();
        self.rest_until.set(None);
    }

    pub fn has_left(&self, connection: &Connection) -> bool {
        self.preferred.get() != connection.at
    }

    /// Whether a call that is merely slow may be given up for another address.
    pub fn is_hasty(&self, connection: &Connection) -> bool {
        let others = connection.servers.len() - 1 + usize::from(connection.search.is_some());
        self.moves.get() < MOST_HASTY_MOVES.min(others)
    }

    /// Moves to another server that is at least that fit. Returns whether `failed` has been left.
    pub async fn leave(&self, failed: &Connection, least: Fitness, deadline: Deadline) -> bool {
        let _turn = self.searching.lock().await;
        if self.has_left(failed) || self.rest_until.get().is_some_and(|until| !until.has_passed()) {
            return self.has_left(failed);
        }
        let mut best = self.fittest(failed, failed.at_each_server(), deadline).await;
        // Calls by filter can fail in a zone's outage, so EC2 comes last.
        if best.as_ref().is_none_or(|(fitness, _)| *fitness != Fitness::Healthy) {
            let candidates = failed.at_each_candidate(deadline.min(Deadline::after(EC2_TIME))).await;
            let candidates = candidates.inspect_err(|failure| tracing::warn!("{failure}")).unwrap_or_default();
            let found = self.fittest(failed, candidates.into_iter(), deadline).await;
            best = best.into_iter().chain(found).min_by_key(|(fitness, _)| *fitness);
        }
        match best.filter(|(fitness, _)| *fitness <= least) {
            Some((_, other)) => {
                tracing::warn!("Kubernetes at {} has failed us, so we move to {}.", failed.server(), other.server());
                self.left.borrow_mut().insert(self.preferred.replace(other.at));
                self.moves.update(|moves| moves + 1);
            }
            None => self.rest_until.set(Some(Deadline::after(PATIENCE))),
        }
        self.has_left(failed)
    }

    /// Asks all at once, and takes the first that is healthy.
    async fn fittest(
        &self,
        failed: &Connection,
        servers: impl Iterator<Item = Connection>,
        deadline: Deadline,
    ) -> Option<(Fitness, Connection)> {
        let deadline = deadline.halfway().min(Deadline::after(SEARCH));
        let examine = async |other: Connection| match list_one_node(&other, deadline).await.ok()? {
            429 => Some((Fitness::SheddingLoad, other)),
            _ if self.left.borrow().contains(&other.at) => Some((Fitness::FailedBefore, other)),
            _ => Some((Fitness::Healthy, other)),
        };
        let mut answers: FuturesUnordered<_> =
            servers.filter(|it| it.server() != failed.server()).map(examine).collect();
        let mut best: Option<(Fitness, Connection)> = None;
        while best.as_ref().is_none_or(|(fitness, _)| *fitness != Fitness::Healthy)
            && let Some(answer) = answers.next().await
        {
            best = best.into_iter().chain(answer).min_by_key(|(fitness, _)| *fitness);
        }
        best
    }
}

pub async fn probe(connection: &Connection, deadline: Deadline) -> Result<(), Failure> {
    list_one_node(connection, deadline).await.map(drop)
}

/// Unlike a health check, this also tries the server's etcd, and its trust in our credential. Returns the status.
async fn list_one_node(connection: &Connection, deadline: Deadline) -> Result<u16, Failure> {
    let call = Call::new("list one Node", collection::<Node>(None).list(&ListParams::default().limit(1)));
    let blame = Blame { connection, purpose: &call.purpose };
    let request = call.request(connection.minted_token(deadline).await?).ok_or_else(|| blame.unusable())?;
    let answer = tokio::time::timeout(deadline.remaining(), connection.client.send(request)).await;
    match answer.map_err(|_| blame.timeout())?.map_err(|error| blame.transport(&error))?.status().as_u16() {
        status @ (200 | 403 | 429) => Ok(status),
        status => Err(blame.refusal(status, b"", None).into()),
    }
}
