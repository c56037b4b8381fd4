//! Whether a stored credential is this cluster's.

use base64::prelude::{BASE64_STANDARD, Engine};

/// On the secrets that `setup` makes. Its value is the uid of the namespace kube-system.
pub const CLUSTER_TAG: &str = "ec2-node-reaper/cluster";
const AUDIENCE_PREFIX: &str = "ec2-node-reaper/";

/// A token for one cluster is then no good to another that trusts the same account.
pub fn audience_for(cluster_uid: &str) -> String {
    format!("{AUDIENCE_PREFIX}{cluster_uid}")
}

pub fn is_a_foreign_audience(audience: &str, cluster_uid: &str) -> bool {
    audience.strip_prefix(AUDIENCE_PREFIX).is_some_and(|uid| uid.len() == cluster_uid.len() && uid != cluster_uid)
}

/// Each is base64 of PEM. During a rotation of the authority, one side has a certificate more.
pub fn share_an_authority(one: &str, other: &str) -> bool {
    let certificates = |encoded: &str| -> Vec<String> {
        let pem = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap_or_default()).unwrap_or_default();
        pem.split("-----").skip(2).step_by(4).map(|body| body.split_whitespace().collect()).collect()
    };
    certificates(one).iter().any(|certificate| certificates(other).contains(certificate))
}
