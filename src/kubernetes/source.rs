//! Fetching the kubeconfig from its file, secret or parameter.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use kube::config::Kubeconfig;

use super::connection::Connection;
use super::document::{SIZE_LIMIT, parse};
use super::kubeconfig;
use super::sign_in::sign_in;
use super::usable::{Venue, invalid};
use crate::aws::{Aws, read_parameter, read_secret};
use crate::failure::{Failure, Kind};
use crate::net::Deadline;
use crate::settings::KubeconfigSource;
use crate::text::read_capped;

#[derive(Clone)]
pub struct Loader {
    pub source: KubeconfigSource,
    pub context: Option<String>,
    pub venue: Venue,
    /// Only a command that reads a file, and mints no EKS token, can do without.
    pub aws: Result<Rc<Aws>, Failure>,
}

impl Loader {
    pub async fn load(&self, deadline: Deadline) -> Result<Connection, Failure> {
        let aws = || self.aws.as_deref().map_err(Clone::clone);
        let (parsed, venue) = match &self.source {
            KubeconfigSource::Files(paths) => (read_files(paths)?, self.venue),
            // What is stored must work in Lambda, and must never start a program here.
            KubeconfigSource::Secret(name) => (parse(&read_secret(aws()?, name, deadline).await?)?, Venue::Lambda),
            KubeconfigSource::Parameter(name) => {
                (parse(&read_parameter(aws()?, name, deadline).await?)?, Venue::Lambda)
            }
        };
        let chosen = kubeconfig::choose(parsed, self.context.as_deref(), venue)?;
        let eks = chosen.eks.clone().map(|eks| self.aws.clone().map(|aws| (eks, aws))).transpose()?;
        let (context, mut config) = (chosen.context.clone(), chosen.into_config().await?);
        let renews_itself = sign_in(&mut config.auth_info)?;
        Ok(Connection { renews_itself, ..Connection::open(context, config, eks)? })
    }

    pub fn describe(&self) -> String {
        match &self.source {
            KubeconfigSource::Files(paths) => format!("file {paths}"),
            KubeconfigSource::Secret(name) => format!("secret {name}"),
            KubeconfigSource::Parameter(name) => format!("parameter {name}"),
        }
    }
}

/// Merges as kubectl does: the first file to set something wins, and missing ones are passed over.
fn read_files(paths: &str) -> Result<Kubeconfig, Failure> {
    let mut paths: Vec<PathBuf> = std::env::split_paths(paths).collect();
    if paths.iter().any(|path| path.exists()) {
        paths.retain(|path| path.exists());
    }
    paths.iter().try_fold(Kubeconfig::default(), |merged, path| {
        let bytes = std::fs::File::open(path).and_then(|file| read_capped(file, SIZE_LIMIT)).map_err(|error| {
            let cause = format!("The kubeconfig {} could not be read ({})", path.display(), error.kind());
            Failure::new(Kind::SecretUnreadable, cause, "Check KUBECONFIG or --kubeconfig")
        })?;
        let mut next = parse(&bytes)?;
        resolve_paths(&mut next, path.parent().unwrap_or(Path::new("")));
        merged
            .merge(next)
            .map_err(|_| invalid("files differ in kind or apiVersion", "Name only kubeconfigs in KUBECONFIG"))
    })
}

fn resolve_paths(config: &mut Kubeconfig, folder: &Path) {
    let clusters = config.clusters.iter_mut().filter_map(|named| named.cluster.as_mut());
    let authorities = clusters.map(|cluster| cluster.certificate_authority.as_mut());
    let users = config.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut());
    let user_files = users.flat_map(|user| {
        let program = user.exec.as_mut().and_then(|exec| exec.command.as_mut()).filter(|command| command.contains('/'));
        [user.client_certificate.as_mut(), user.client_key.as_mut(), user.token_file.as_mut(), program]
    });
    for path in authorities.chain(user_files).flatten() {
        *path = folder.join(&*path).to_string_lossy().into_owned();
    }
}
