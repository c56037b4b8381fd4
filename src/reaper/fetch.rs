//! Which call answers which questions, and which carries out a warrant.

use std::collections::BTreeMap;
use std::mem::discriminant;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};

use super::ports::{Cloud, Cluster, Freshness, Written};
use crate::decide::{Answer, LIST_TIME, Question, Warrant};
use crate::failure::{Failure, Kind};
use crate::model::{Change, Details, Instance, Region, Seen};
use crate::net::Deadline;
use crate::text::span;

const SURVIVORS_TIME: std::time::Duration = std::time::Duration::from_secs(10);
const CLAIM_READS_AT_ONCE: usize = 8;

pub struct Sources<'a, K, E> {
    pub cluster: &'a K,
    pub cloud: &'a E,
    pub clock: &'a dyn Fn() -> Timestamp,
    pub vpcs: &'a [String],
    /// Nothing is begun after this, so that what is under way can end by the `deadline`.
    pub stop: Deadline,
    pub deadline: Deadline,
}

/// The region, for a question to EC2.
pub fn region_of(question: &Question) -> Option<&Region> {
    match question {
        Question::Instance(instance) => Some(&instance.region),
        Question::Address(region, _) => Some(region),
        _ => None,
    }
}

/// Splits sorted questions by kind and region, so that a region that hangs holds up no other.
pub fn batches(questions: &[Question]) -> impl Iterator<Item = &[Question]> {
    questions.chunk_by(|a, b| discriminant(a) == discriminant(b) && region_of(a) == region_of(b))
}

impl<K: Cluster, E: Cloud> Sources<'_, K, E> {
    pub async fn timed<T>(&self, call: impl Future<Output = T>) -> Seen<T> {
        let asked = (self.clock)();
        Seen { fact: call.await, asked, answered: (self.clock)() }
    }

    /// Answers every question of one batch.
    pub async fn answer(&self, batch: &[Question]) -> Vec<Seen<Answer>> {
        let (mut instances, mut addresses, mut single) = (Vec::new(), Vec::new(), Vec::new());
        for question in batch {
            match question {
                Question::Instance(instance) => instances.push(instance.clone()),
                Question::Address(_, address) => addresses.push(*address),
                _ => single.push(self.timed(self.ask_kubernetes(question))),
            }
        }
        let Some(region) = batch.first().and_then(region_of) else {
            let answers = stream::iter(single).buffer_unordered(self.cluster.capacity());
            return answers.filter_map(async |seen| seen.transpose()).collect().await;
        };
        // A zone that hangs must leave time to act on the zones that answered.
        let deadline = self.stop.halfway();
        if addresses.is_empty() {
            let (found, when) = self.timed(self.cloud.look_up(&instances, deadline)).await.split();
            return found
                .into_iter()
                .map(|(instance, evidence)| when.with(Answer::Instance(instance, evidence)))
                .collect();
        }
        let (found, when) = self.timed(self.cloud.holders(region, self.vpcs, &addresses, deadline)).await.split();
        let mut found = found.map(by_address);
        let answer = |address| {
            let holders = found.as_mut().map(|found| found.remove(&Some(address)).unwrap_or_default());
            when.with(Answer::Address(region.clone(), address, holders.map_err(|failure| failure.clone())))
        };
        addresses.into_iter().map(answer).collect()
    }

    pub async fn carry_out(&self, warrant: &Warrant) -> Seen<Written> {
        let when = |time: Timestamp| {
            Deadline::after(time.duration_since((self.clock)()).max(SignedDuration::ZERO).unsigned_abs())
        };
        let deadline = warrant.answer_by.map(when).into_iter().fold(self.deadline, Deadline::min);
        let send_by = when(warrant.expires).min(deadline);
        let write = async {
            match warrant.change {
                Change::Stop(_) => self.cloud.stop(warrant, send_by, deadline).await,
                _ => self.cluster.write(warrant, send_by, deadline).await,
            }
        };
        self.timed(write).await
    }

    async fn ask_kubernetes(&self, question: &Question) -> Option<Answer> {
        let Self { cluster, deadline, .. } = *self;
        Some(match question {
            Question::Nodes => Answer::Nodes(cluster.list_nodes(self.stop).await),
            Question::Node(name) => {
                Answer::Node(name.clone(), cluster.node(name, deadline).await.map(|node| node.map(Box::new)))
            }
            Question::Lease(name) => Answer::Lease(name.clone(), cluster.lease(name, deadline).await),
            Question::Pods(name) => Answer::Pods(
                name.clone(),
                cluster.pods(name, Freshness::Cached, deadline.min(Deadline::after(LIST_TIME.unsigned_abs()))).await,
            ),
            Question::Survivors(name) => Answer::Survivors(
                name.clone(),
                cluster.pods(name, Freshness::Current, deadline.halfway().min(Deadline::after(SURVIVORS_TIME))).await,
            ),
            Question::Volumes => Answer::Volumes(cluster.volumes(self.stop.halfway()).await),
            Question::Claims(name, wanted) => {
                let reads = wanted.iter().map(async |object| (object.clone(), cluster.claim(object, deadline).await));
                Answer::Claims(
                    name.clone(),
                    stream::iter(reads).buffer_unordered(CLAIM_READS_AT_ONCE.min(cluster.capacity())).collect().await,
                )
            }
            Question::Instance(_) | Question::Address(..) => return None,
        })
    }
}

fn by_address(holders: Vec<Details>) -> BTreeMap<Option<std::net::Ipv4Addr>, Vec<Details>> {
    let mut sorted = BTreeMap::<_, Vec<_>>::new();
    holders.into_iter().for_each(|holder| sorted.entry(holder.address).or_default().push(holder));
    sorted
}

/// Keeps the slowest answer of a run, to name the hop when facts go stale faster than they come.
#[derive(Default)]
pub struct Stopwatch {
    slowest: SignedDuration,
    region: Option<Region>,
}

impl Stopwatch {
    pub fn note(&mut self, answer: &Seen<Answer>) {
        let took = answer.answered.duration_since(answer.asked);
        if took > self.slowest {
            self.slowest = took;
            self.region = match &answer.fact {
                Answer::Instance(Instance { region, .. }, _) | Answer::Address(region, ..) => Some(region.clone()),
                _ => None,
            };
        }
    }

    pub fn blame(&self) -> Failure {
        let (kind, hop, check) = match &self.region {
            Some(region) => {
                (Kind::Ec2Unavailable, format!("EC2 in {region}"), "AWS Health and the account's EC2 request rate")
            }
            None => (Kind::KubernetesUnavailable, "Kubernetes".into(), "the API server and etcd"),
        };
        let cause =
            format!("{hop} took up to {} to answer, so facts went stale before we could act", span(self.slowest));
        Failure::new(kind, cause, format!("The next sweep tries again; if this lasts, check {check}"))
    }
}
