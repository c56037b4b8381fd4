//! What was sent, and what came of it. The log, the Events, the report and the metrics all read this.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedSender;

use super::request::ChangeHook;
use crate::decide::{Dossier, Warrant};
use crate::model::Change;
use crate::report::{Notice, log};

pub struct Ledger<'a> {
    applied: BTreeMap<String, Vec<(Warrant, Timestamp)>>,
    /// Sent, with no answer, and when we gave up on one.
    in_doubt: BTreeMap<String, Vec<(Warrant, Timestamp)>>,
    notices: UnboundedSender<Notice>,
    on_applied: ChangeHook<'a>,
}

impl<'a> Ledger<'a> {
    pub fn new(notices: UnboundedSender<Notice>, on_applied: ChangeHook<'a>) -> Self {
        Self { applied: BTreeMap::new(), in_doubt: BTreeMap::new(), notices, on_applied }
    }

    /// Comes before the call, so that even a process that is killed leaves a trace of it.
    pub fn sending(&self, warrant: &Warrant) {
        log(warrant, false, &format!("Sending {} for Node {}.", warrant.change.name(), warrant.node.name));
    }

    pub fn applied(&mut self, warrant: &Warrant, at: Timestamp) {
        let name = &warrant.node.name;
        if let Some(earlier) = self.in_doubt.get_mut(name) {
            earlier.retain(|(earlier, _)| earlier.change != warrant.change);
        }
        let notice = Notice::new(warrant, at);
        log(warrant, true, &notice.message);
        (self.on_applied)(&warrant.node, &warrant.change);
        // The recorder outlives the run, and a lost Event blocks nothing.
        let _ = self.notices.send(notice);
        self.applied.entry(name.clone()).or_default().push((warrant.clone(), at));
    }

    pub fn unanswered(&mut self, warrant: &Warrant, at: Timestamp) {
        self.in_doubt.entry(warrant.node.name.clone()).or_default().push((warrant.clone(), at));
    }

    /// Books an unanswered write that the Node now shows, and returns its change.
    pub fn settle(&mut self, dossier: &Dossier) -> Option<Change> {
        let node = &*dossier.node.fact;
        let shows = |warrant: &Warrant| warrant.change.shows_on(&warrant.node, (!dossier.gone).then_some(node));
        let (warrant, at) = self.in_doubt.get(&node.name)?.iter().find(|(warrant, _)| shows(warrant))?.clone();
        self.applied(&warrant, at);
        Some(warrant.change.clone())
    }

    /// An unanswered write after which the Node has not been read.
    pub fn unconfirmed(&self, dossier: &Dossier) -> Option<&Warrant> {
        let (warrant, at) = self.in_doubt.get(&dossier.node.fact.name)?.last()?;
        (!dossier.gone && dossier.node.asked < *at).then_some(warrant)
    }

    /// Books the writes that stay in doubt.
    pub fn close(&self, dossier: &Dossier, now: Timestamp) {
        if let Some(notice) = self.unconfirmed(dossier).map(|warrant| Notice::unconfirmed(warrant, now)) {
            tracing::warn!(node = notice.node, uid = notice.uid, "{}", notice.message);
            let _ = self.notices.send(notice);
        }
    }

    pub fn entries(&self, name: &str) -> &[(Warrant, Timestamp)] {
        self.applied.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn deletion(&self, name: &str) -> Option<&Warrant> {
        self.entries(name).iter().map(|(warrant, _)| warrant).find(|warrant| warrant.change == Change::Delete)
    }
}
