//! How the function will sign in, and whether what is stored under this name serves this cluster.

use serde::Deserialize;

use super::draft::Draft;
use super::draft::Found;
use super::inventory::{Secret, Stack};
use super::ownership::{CLUSTER_TAG, audience_for, is_a_foreign_audience, share_an_authority};
use super::site::{Site, soon};
use crate::aws::ENABLE_FEDERATION;
use crate::deployment::target::other_cluster;
use crate::failure::{Failure, Kind};
use crate::kubernetes::{Connection, Loader};
use crate::settings::{ApiAddress, KubeconfigSource};

pub struct SignIn {
    pub store: Store,
    /// Only with an audience, and if IAM told us.
    pub issuer: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    None,
    ToCreate,
    /// `setup` made it, and gives it a new token each time.
    Ours {
        is_deleted: bool,
    },
    /// Left as it is.
    HandMade,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Federation {
    issuer_identifier: String,
    jwt_vending_enabled: bool,
}

fn taken(what: &str, verdict: &str) -> Failure {
    Failure::new(
        Kind::Refused,
        format!("The {what} {verdict}"),
        "Choose another name with --name, or that cluster's --context",
    )
}

const FOREIGN: &str = "serves another cluster";

pub async fn examine(
    site: &Site,
    existing: Option<&Stack>,
    wants_keyless: bool,
    draft: &mut Draft,
) -> Result<SignIn, Failure> {
    let stack = format!("stack {}", site.name);
    if existing.is_some_and(Stack::is_foreign) {
        return Err(taken(&stack, "is not an ec2-node-reaper"));
    }
    let has_stack = existing.is_some_and(|stack| !stack.never_deployed());
    let is_set = |draft: &Draft, parameter| !draft.get(parameter).is_empty();
    let names_a_store = !draft.store().is_empty();
    let authority = site.admin.authority().unwrap_or_default();
    let mut is_proven = false;
    if has_stack {
        let answer = other_cluster(&site.clients, &site.clients.cluster(), &site.name).await;
        is_proven = answer == Ok(None);
        let trusts_another = !names_a_store && !share_an_authority(draft.get("ApiCa"), &authority);
        let seems_foreign = trusts_another || is_a_foreign_audience(draft.get("ApiAudience"), &site.cluster_uid);
        if matches!(answer, Ok(Some(_))) || seems_foreign && !is_proven {
            return Err(taken(&stack, FOREIGN));
        }
    }
    if wants_keyless && !is_set(draft, "ApiAudience") {
        draft.set("ApiAudience", audience_for(&site.cluster_uid));
    }
    let is_keyless = is_set(draft, "ApiAudience");
    if !is_keyless && !names_a_store {
        draft.set("KubeconfigSecret", site.usual_secret());
    }
    let (store, stored) = examine_store(site, draft, &authority, is_proven).await?;
    if has_stack && names_a_store && store == Store::ToCreate && !is_proven && !draft.was_given("KubeconfigSecret") {
        return Err(taken(&stack, "has lost its secret, so nothing shows which cluster it serves"));
    }
    // A stack that was made by hand has the address only in its kubeconfig.
    if !is_set(draft, "ApiServer") && (is_keyless || store != Store::HandMade) {
        draft.reopen(&["ApiServer", "ApiTlsName"]);
        if let Some(stored) = stored.filter(|_| has_stack) {
            draft.keep("ApiServer", stored.config.cluster_url.to_string().trim_end_matches('/'));
            draft.keep("ApiTlsName", stored.config.tls_server_name.as_deref().unwrap_or_default());
        }
    }
    let why = match store {
        Store::None => "Nothing is stored.",
        _ if is_keyless => "It stays in use until a keyless self-check has passed.",
        Store::ToCreate => "It will hold a token that lasts a year.",
        Store::Ours { .. } => "It gets a new token, and the old one ends once the self-check has passed.",
        Store::HandMade => "Setup did not make it, and leaves it as it is.",
    };
    draft.note("secret", Found::sure(draft.store(), why));
    if is_keyless && !draft.was_given("ApiCa") {
        draft.set("ApiCa", authority);
    }
    Ok(SignIn { store, issuer: is_keyless.then(|| issuer(site, draft)).flatten() })
}

async fn examine_store(
    site: &Site,
    draft: &Draft,
    authority: &str,
    is_proven: bool,
) -> Result<(Store, Option<Connection>), Failure> {
    let source = match (draft.get("KubeconfigSecret"), draft.get("KubeconfigParameter")) {
        ("", "") => return Ok((Store::None, None)),
        ("", parameter) => KubeconfigSource::Parameter(parameter.into()),
        (secret, _) => KubeconfigSource::Secret(secret.into()),
    };
    let loader = Loader { source, address: ApiAddress::default(), context: None, ..site.clients.loader.clone() };
    let mut is_undescribed = false;
    if let KubeconfigSource::Secret(name) = &loader.source
        && !name.starts_with("arn:")
    {
        match site.tools.read::<Secret>(&["secretsmanager", "describe-secret", &format!("--secret-id={name}")]) {
            Ok(secret) => match secret.tags.iter().find(|tag| tag.key == CLUSTER_TAG) {
                Some(tag) if tag.value != site.cluster_uid => return Err(taken(&loader.describe(), FOREIGN)),
                Some(_) => return Ok((Store::Ours { is_deleted: secret.deleted_date.is_some() }, None)),
                None => {}
            },
            Err(refusal) if refusal.says("ResourceNotFoundException") => return Ok((Store::ToCreate, None)),
            Err(_) => is_undescribed = true,
        }
    }
    match loader.load(soon()).await {
        Ok(stored) if is_proven || share_an_authority(&stored.authority().unwrap_or_default(), authority) => {
            Ok((Store::HandMade, Some(stored)))
        }
        Ok(_) => Err(taken(&loader.describe(), FOREIGN)),
        Err(_) if is_proven => Ok((Store::HandMade, None)),
        // Creating it fails if it exists, so nothing can be lost.
        Err(_) if is_undescribed => Ok((Store::ToCreate, None)),
        Err(failure) => Err(Failure {
            message: format!("{failure} Until then, nothing shows which cluster it serves; --name chooses another."),
            ..failure
        }),
    }
}

fn issuer(site: &Site, draft: &mut Draft) -> Option<String> {
    let is_off = Found::blocked(format!(
        "The account gives its roles no tokens yet. Run `{ENABLE_FEDERATION}`, and setup again"
    ));
    let found = match site.tools.read::<Federation>(&["iam", "get-outbound-web-identity-federation-info"]) {
        _ if !site.is_recent => {
            Found::blocked("Signing in with the role needs Kubernetes 1.30 or later. Leave out --keyless")
        }
        Ok(federation) if federation.jwt_vending_enabled => {
            Found::sure(federation.issuer_identifier, "IAM names it for this account.")
        }
        Ok(_) => is_off,
        Err(refusal) if refusal.says("FeatureDisabled") => is_off,
        Err(refusal) => {
            Found::unsure("", format!("It is unknown, since {}. Put it in place of ISSUER_URL yourself.", refusal.why))
        }
    };
    draft.note("issuer", found.clone());
    Some(found.value).filter(|issuer| !issuer.is_empty())
}
