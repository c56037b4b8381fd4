//! One Node's outage, kept in Kubernetes Events so that it outlives a process.
//!
//! We may create Events and get them by name, and no more. So each state is a new Event, named after the Node's uid,
//! the half hour and a number. Of two processes that write the same number, one loses and reads again. Events last
//! an hour, so an outage is copied into each new half hour.

use jiff::Timestamp;

use super::ports::Cluster;
use crate::decide::Policy;
use crate::failure::{Failure, Kind};
use crate::model::{Node, Outage};
use crate::net::Deadline;
use crate::report::{Case, Notice, outage};

const PERIOD_SECONDS: i64 = 30 * 60;
/// Twice what sweeps can write in a period. It bounds a read.
const MOST_ENTRIES: usize = 128;
const ATTEMPTS: usize = 3;

#[derive(Default)]
pub struct Journal {
    pub outage: Option<Outage>,
    /// The period and number of the next entry. `None` until the Events have been read.
    next: Option<(i64, usize)>,
    /// The Node as it was at that read.
    version: String,
    /// `outage` has news that no Event holds.
    is_ahead: bool,
    /// The RBAC is an older one, with no right to read Events.
    is_blind: bool,
}

pub struct Visit<'a, K> {
    pub cluster: &'a K,
    pub trigger: &'a str,
    pub may_write: bool,
    pub now: Timestamp,
    pub deadline: Deadline,
}

impl<K> Visit<'_, K> {
    fn period(&self) -> i64 {
        self.now.as_second() / PERIOD_SECONDS
    }
}

fn identity(node: &Node, (period, number): (i64, usize)) -> String {
    format!("outage {} {period} {number}", node.uid)
}

/// A Ready Node is written every few minutes, and only a turn of its condition matters.
fn version(node: &Node) -> String {
    if node.is_ready() { node.since.to_string() } else { node.resource_version.clone() }
}

impl Journal {
    pub fn open_outage(&self) -> Option<&Outage> {
        self.outage.as_ref().filter(|outage| !outage.is_over)
    }

    /// Brings the outage up to date, also if that cannot be stored. `owes_a_page` says whether an outage has a page
    /// left to send, which another process may have sent since.
    pub async fn follow(
        &mut self,
        case: &Case,
        policy: &Policy,
        owes_a_page: impl Fn(&Outage) -> bool,
        visit: &Visit<'_, impl Cluster>,
    ) -> Result<(), Failure> {
        let is_current =
            |outage: &Outage| self.next.is_some_and(|(at, _)| at == visit.period()) && !owes_a_page(outage);
        let mut must_read = self.version != version(&case.node) || !self.open_outage().is_none_or(is_current);
        for _ in 0..ATTEMPTS {
            let read = if must_read { self.read(&case.node, visit).await } else { Ok(()) };
            let ended = || self.open_outage().map(|open| Outage { is_over: true, ..open.clone() });
            let Some(outage) = outage(self.outage.as_ref(), case, policy, visit.now).or_else(ended) else {
                return read;
            };
            let is_stored = !self.is_ahead && self.next.is_none_or(|next| next.1 > 0);
            if is_stored && self.outage.as_ref() == Some(&outage) {
                return read;
            }
            if self.write(case, outage, visit).await? {
                return read;
            }
            must_read = true;
        }
        Ok(())
    }

    /// Records what was sent. If another process wrote first, the next sweep adds it to that.
    pub async fn amend(&mut self, case: &Case, outage: Outage, visit: &Visit<'_, impl Cluster>) -> Result<(), Failure> {
        if !self.write(case, outage.clone(), visit).await? {
            (self.outage, self.is_ahead, self.version) = (Some(outage), true, String::new());
        }
        Ok(())
    }

    async fn read(&mut self, node: &Node, visit: &Visit<'_, impl Cluster>) -> Result<(), Failure> {
        let (period, known) = (visit.period(), self.next.take());
        let resume = |period| known.filter(|(at, _)| *at == period).unwrap_or((period, 0));
        let read = async {
            let (latest, next) = latest_from(node, resume(period), visit).await?;
            let earlier = if next.1 == 0 { latest_from(node, resume(period - 1), visit).await?.0 } else { None };
            Ok::<_, Failure>((latest.or(earlier), next))
        };
        let read = read.await;
        self.is_blind = read.as_ref().is_err_and(|failure| failure.kind == Kind::KubernetesForbidden);
        self.version = if read.is_ok() || self.is_blind { version(node) } else { String::new() };
        if self.is_blind {
            return Ok(());
        }
        let (stored, next) = read?;
        self.next = Some(next);
        let Some(stored) = stored else { return Ok(()) };
        let unstored =
            self.outage.take().filter(|ours| self.is_ahead && !ours.is_over && ours.transition == node.since);
        let outage = match unstored {
            Some(ours) if stored.is_over => ours,
            Some(ours) => stored.clone().merged(ours),
            None => stored.clone(),
        };
        (self.is_ahead, self.outage) = (outage != stored, Some(outage));
        Ok(())
    }

    /// `false` if another process wrote first.
    async fn write(
        &mut self,
        case: &Case,
        mut outage: Outage,
        visit: &Visit<'_, impl Cluster>,
    ) -> Result<bool, Failure> {
        let (node, notice) = (&case.node, Notice::of_outage(case, self.outage.as_ref(), &outage, visit.now));
        let slot = self.next.filter(|(_, number)| *number < MOST_ENTRIES);
        let identity = match slot {
            Some(slot) => Some(identity(node, slot)),
            // With no way to read, the one Event that pages is named after the Node's own time.
            None => (self.is_blind && notice.reason == Notice::STRANDED)
                .then(|| format!("stranded {} {}", node.uid, node.since)),
        };
        let notice = Notice { identity: identity.filter(|_| visit.may_write), ..notice };
        let created = match notice.identity {
            Some(_) => Some(visit.cluster.record(&notice, visit.trigger, visit.deadline).await),
            None => None,
        };
        match (&created, slot) {
            (Some(Ok(false)), Some(_)) => return Ok(false),
            (Some(Ok(true)), Some((period, number))) => self.next = Some((period, number + 1)),
            (Some(Ok(false)), None) => outage.count_as_paged(visit.now),
            (Some(Err(_)), _) => self.version.clear(),
            _ => {}
        }
        if visit.may_write && self.outage.as_ref() != Some(&outage) && created != Some(Ok(false)) {
            notice.log_standing(case);
        }
        (self.outage, self.is_ahead) = (Some(outage), created != Some(Ok(true)));
        created.unwrap_or(Ok(true)).map(|_| true)
    }
}

/// The last entry from that one on, and the place of the next.
async fn latest_from(
    node: &Node,
    (period, mut number): (i64, usize),
    visit: &Visit<'_, impl Cluster>,
) -> Result<(Option<Outage>, (i64, usize)), Failure> {
    let mut latest = None;
    while number < MOST_ENTRIES
        && let Some(entry) = visit.cluster.recorded(&identity(node, (period, number)), visit.deadline).await?
    {
        (latest, number) = (entry.or(latest), number + 1);
    }
    Ok((latest, (period, number)))
}
