//! Every write that we can make.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Claim, Instance, Mismatch, Node, Object, Source};

#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Change {
    /// Add our out-of-service taint.
    Release,
    Delete,
    /// Take our taint off.
    Restore,
    /// Add the mismatch annotation.
    Mark(Mismatch),
    Unmark,
    /// Record the Node's instance and systemUUID.
    Adopt(Instance),
    /// Take off everything that we ever put on a Node.
    Clean,
    /// Fill in what a cloud controller would have.
    Update {
        provider_id: Option<String>,
        labels: BTreeMap<&'static str, String>,
    },
    /// Stop the Node's instance by force.
    Stop(Instance),
    /// Delete these pods with no grace.
    Evict(Vec<Object>),
    #[strum(serialize = "delete-claim")]
    DeleteClaims(Vec<Claim>),
}

impl Change {
    /// The name of the action in reports.
    pub fn name(&self) -> &'static str {
        self.into()
    }

    /// The API server itself then refuses it if the Node has changed.
    pub fn is_on_the_node(&self) -> bool {
        !matches!(self, Self::Stop(_) | Self::Evict(_) | Self::DeleteClaims(_))
    }

    /// It is made just before another change, as a part of it.
    pub fn is_preliminary(&self) -> bool {
        matches!(self, Self::Evict(_) | Self::DeleteClaims(_))
    }

    /// The pods or the claims that it deletes.
    pub fn objects(&self) -> Vec<&Object> {
        match self {
            Self::Evict(pods) => pods.iter().collect(),
            Self::DeleteClaims(claims) => claims.iter().map(|claim| &claim.object).collect(),
            _ => Vec::new(),
        }
    }

    /// The same, for only some of its pods or claims.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let (start, length) = (range.start, range.len());
        match self {
            Self::Evict(pods) => Self::Evict(pods.iter().skip(start).take(length).cloned().collect()),
            Self::DeleteClaims(claims) => Self::DeleteClaims(claims.iter().skip(start).take(length).cloned().collect()),
            whole => whole.clone(),
        }
    }

    /// Whether a later reading of `judged` shows the change. `None` is a Node that is gone.
    pub fn shows_on(&self, judged: &Node, later: Option<&Node>) -> bool {
        let Some(node) = later.filter(|node| node.uid == judged.uid) else { return *self == Self::Delete };
        match self {
            Self::Release => node.has_our_taint(),
            Self::Delete => node.deleting_since.is_some(),
            Self::Restore => !node.has_our_taint(),
            Self::Mark(mark) => node.mismatch == Some(*mark),
            Self::Unmark => node.mismatch.is_none(),
            Self::Adopt(instance) => {
                node.identity.source() == Some(Source::Annotation) && node.identity.instance() == Some(instance)
            }
            Self::Stop(_) | Self::Evict(_) | Self::DeleteClaims(_) => false,
            Self::Clean => !node.annotated && !node.has_our_taint(),
            // We do not keep a Node's labels, and setting them twice does no harm.
            Self::Update { provider_id, .. } => {
                provider_id.is_some() && node.identity.source() == Some(Source::ProviderId)
            }
        }
    }
}
