//! Saying once that a Node is stranded. Whichever process creates the Event also tells the topic.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::ports::Cluster;
use crate::failure::Failure;
use crate::net::Deadline;
use crate::report::{Case, Notice};

/// Also how long Kubernetes keeps an Event, by default.
const REPEAT_AFTER: Duration = Duration::from_secs(3600);
/// For an Event that another process made, at a time that we do not know.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(300);

/// By each Event's identity: until when there is no point in sending it.
#[derive(Default)]
pub struct Pager(BTreeMap<Option<String>, Deadline>);

impl Pager {
    /// With no Event there is no telling whether anyone was told, so nobody is. The alarm pages all the same.
    pub async fn page(
        &mut self,
        cluster: &impl Cluster,
        cases: &mut [Case],
        trigger: &str,
        now: Timestamp,
        deadline: Deadline,
    ) -> Option<Failure> {
        self.0.retain(|_, until| !until.has_passed());
        let stranded = cases.iter_mut().filter(|case| case.is_stranded).map(|case| (Notice::stranded(case, now), case));
        let due = stranded.filter(|(notice, _)| !self.0.contains_key(&notice.identity));
        let sent = due.map(async |(notice, case)| {
            case.is_newly_stranded = cluster.record(&notice, trigger, deadline).await?;
            Ok((notice.identity, Deadline::after(if case.is_newly_stranded { REPEAT_AFTER } else { ASK_AGAIN_AFTER })))
        });
        let results: Vec<Result<_, Failure>> = stream::iter(sent).buffer_unordered(cluster.capacity()).collect().await;
        self.0.extend(results.iter().flatten().cloned());
        results.into_iter().find_map(Result::err)
    }
}
