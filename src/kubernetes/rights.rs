//! The rights that the manifests in infra/ grant, and asking whether we hold them.

use std::fmt;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};

use super::{Api, Call};
use crate::failure::Failure;
use crate::net::Deadline;
use crate::settings::Settings;

#[derive(Clone, Copy)]
pub struct Right {
    verb: &'static str,
    group: &'static str,
    resource: &'static str,
    namespace: &'static str,
    /// The file that grants it.
    pub manifest: &'static str,
    /// What is lost without it, for a right that an older RBAC lacks.
    pub loss: Option<&'static str>,
}

const fn core(verb: &'static str, resource: &'static str, manifest: &'static str) -> Right {
    Right { verb, group: "", resource, namespace: "", manifest, loss: None }
}

const fn on_leases(verb: &'static str, manifest: &'static str) -> Right {
    Right { group: "coordination.k8s.io", namespace: "kube-node-lease", ..core(verb, "leases", manifest) }
}

const BASE: &str = "infra/rbac.yaml";
const EVICT: &str = "infra/optional/evict.yaml";
const LOCAL_VOLUMES: &str = "infra/optional/local-volumes.yaml";

/// Those that these settings use.
pub fn rights(settings: &Settings) -> Vec<Right> {
    let all = [
        Right::LIST_NODES,
        core("get", "nodes", BASE),
        core("patch", "nodes", BASE),
        core("delete", "nodes", BASE),
        on_leases("get", BASE),
        Right { namespace: "default", ..core("create", "events", BASE) },
        Right {
            namespace: "default",
            loss: Some("a Node that flaps can put its page off, and a message that failed can be lost"),
            ..core("get", "events", BASE)
        },
        Right {
            loss: (!settings.local_volumes).then_some("a claim that is pinned to a deleted Node causes no page"),
            ..core("list", "persistentvolumes", if settings.local_volumes { LOCAL_VOLUMES } else { BASE })
        },
        core("list", "pods", EVICT),
        core("delete", "pods", EVICT),
        core("get", "persistentvolumeclaims", LOCAL_VOLUMES),
        core("delete", "persistentvolumeclaims", LOCAL_VOLUMES),
    ];
    let is_used = |right: &Right| match right.manifest {
        EVICT => settings.evict,
        LOCAL_VOLUMES => settings.local_volumes,
        _ => true,
    };
    all.into_iter().filter(is_used).collect()
}

impl Right {
    pub const LIST_NODES: Self = core("list", "nodes", BASE);

    pub const FOR_A_DRILL: [Self; 8] = [
        Self::LIST_NODES,
        core("create", "nodes", ""),
        core("get", "nodes", ""),
        core("delete", "nodes", ""),
        on_leases("create", ""),
        on_leases("patch", ""),
        on_leases("delete", ""),
        Self { namespace: "default", ..core("list", "events", "") },
    ];

    /// Each leads to the whole cluster, and comes with its description.
    pub const EXCESSIVE: [(Self, &'static str); 5] = [
        (Self { group: "*", ..core("*", "*", "") }, "do anything, as system:masters may"),
        (Self { namespace: "kube-system", ..core("get", "secrets", "") }, "read Secrets"),
        (Self { namespace: "kube-system", ..core("list", "secrets", "") }, "read Secrets"),
        (Self { namespace: "kube-system", ..core("create", "pods", "") }, "create pods"),
        (Self { group: "rbac.authorization.k8s.io", ..core("create", "clusterrolebindings", "") }, "grant rights"),
    ];

    /// Events are a courtesy, and a dry run only reads.
    pub fn is_needed(&self, dry_run: bool) -> bool {
        self.resource != "events" && self.loss.is_none() && (!dry_run || matches!(self.verb, "get" | "list"))
    }

    pub async fn is_held(&self, api: &Api, deadline: Deadline) -> Result<bool, Failure> {
        let mut question = SelfSubjectAccessReview::default();
        question.spec.resource_attributes = Some(ResourceAttributes {
            verb: Some(self.verb.into()),
            group: Some(self.group.into()),
            resource: Some(self.resource.into()),
            namespace: Some(self.namespace.into()),
            ..Default::default()
        });
        let call = Call::create("review our rights", &question);
        let review: SelfSubjectAccessReview = api.call(&call, deadline).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)
    }
}
