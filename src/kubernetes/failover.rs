//! Finding another of the cluster's addresses when one fails.

use std::cell::Cell;
use std::time::Duration;

use futures::future::select_ok;
use k8s_openapi::api::core::v1::Node;
use kube::core::params::ListParams;
use tokio::sync::Mutex;

use super::call::{Call, collection};
use super::connection::Connection;
use super::errors::Blame;
use crate::failure::Failure;
use crate::net::Deadline;

/// How long a call may hang before we look elsewhere, and how long we look. Together they stay under 5 s.
pub const PATIENCE: Duration = Duration::from_millis(2500);
const SEARCH: Duration = Duration::from_secs(2);
/// A read has three attempts, and in a cluster that is slow all over the last must be allowed its time.
const MOST_HASTY_MOVES: usize = 2;

#[derive(Default)]
pub struct Failover {
    /// The address that worked last. It outlasts a reload of the kubeconfig.
    pub preferred: Cell<usize>,
    moves: Cell<usize>,
    /// Or every call that fails would search in vain, one after the other.
    rest_until: Cell<Option<Deadline>>,
    searching: Mutex<()>,
}

impl Failover {
    pub fn begin_run(&self) {
        self.moves.set(0);
        self.rest_until.set(None);
    }

    pub fn has_left(&self, connection: &Connection) -> bool {
        self.preferred.get() != connection.index
    }

    /// Whether a call that is merely slow may be given up for another address.
    pub fn is_hasty(&self, connection: &Connection) -> bool {
        self.moves.get() < MOST_HASTY_MOVES.min(connection.servers.len() - 1)
    }

    /// Asks all the others at once, and prefers the first that answers. Returns whether `failed` has been left.
    pub async fn leave(&self, failed: &Connection, deadline: Deadline) -> bool {
        let _turn = self.searching.lock().await;
        if self.has_left(failed) || self.rest_until.get().is_some_and(|until| !until.has_passed()) {
            return self.has_left(failed);
        }
        let deadline = deadline.halfway().min(Deadline::after(SEARCH));
        let answer = async |other: Connection| probe(&other, deadline).await.map(|()| other);
        let others = failed.at_each_server().filter(|other| other.index != failed.index);
        let probes: Vec<_> = others.map(|other| Box::pin(answer(other))).collect();
        if probes.is_empty() {
            return false;
        }
        match select_ok(probes).await {
            Ok((other, _)) => {
                tracing::warn!("Kubernetes at {} has failed us, so we move to {}.", failed.server(), other.server());
                self.preferred.set(other.index);
                self.moves.update(|moves| moves + 1);
            }
            Err(_) => self.rest_until.set(Some(Deadline::after(PATIENCE))),
        }
        self.has_left(failed)
    }
}

/// Asks for a Node, and not for health: that also tries the server's etcd, and its trust in our credential.
pub async fn probe(connection: &Connection, deadline: Deadline) -> Result<(), Failure> {
    let call = Call::new("list one Node", collection::<Node>(None).list(&ListParams::default().limit(1)));
    let blame = Blame { connection, purpose: &call.purpose };
    let request = call.request(connection.minted_token(deadline).await?).ok_or_else(|| blame.unusable())?;
    let answer = tokio::time::timeout(deadline.remaining(), connection.client.send(request)).await;
    match answer.map_err(|_| blame.timeout())?.map_err(|error| blame.transport(&error))?.status().as_u16() {
        200 | 403 | 429 => Ok(()),
        status => Err(blame.refusal(status, b"", None).into()),
    }
}
