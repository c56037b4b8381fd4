//! The folder that a release unpacks to.

use std::path::{Path, PathBuf};

use super::parameters::{Parameter, Parameters};
use crate::deployment::target::VERSION;
use crate::failure::{Failure, Kind};

pub struct Release(PathBuf);

pub struct Files {
    pub manifests: Vec<PathBuf>,
    pub template: PathBuf,
}

fn unusable(path: &Path, flaw: &str) -> Failure {
    let fix = format!("Run setup in the ec2-node-reaper-deploy folder of release {VERSION}, or name that with --files");
    Failure::new(Kind::InvalidArgument, format!("{} {flaw}", path.display()), fix)
}

impl Release {
    /// `None` for a run that deploys nothing. Another release's template would drop the settings that it does not know.
    pub fn open(folder: &Path, deploys: bool) -> Result<Option<Self>, Failure> {
        let path = folder.join("template.yaml");
        let is_ours = |template: &str| template.lines().any(|line| line.trim() == format!("Version: {VERSION}"));
        match std::fs::read_to_string(&path) {
            Ok(template) if !is_ours(&template) && (deploys || template.contains("ec2-node-reaper")) => {
                Err(unusable(&path, &format!("is not that of this CLI's release, {VERSION}")))
            }
            _ if !deploys => Ok(None),
            Ok(_) => Ok(Some(Self(folder.into()))),
            Err(_) => Err(unusable(&path, "is missing")),
        }
    }

    pub fn files_for(&self, parameters: &Parameters, has_admission_policies: bool) -> Result<Files, Failure> {
        let manifests = [
            ("rbac", true),
            ("admission-policy", has_admission_policies),
            ("optional/evict", parameters.is_on(Parameter::Evict)),
            ("optional/local-volumes", parameters.is_on(Parameter::LocalVolumes)),
        ];
        let wanted = manifests.into_iter().filter(|(_, is_wanted)| *is_wanted);
        let manifests = Vec::from_iter(wanted.map(|(name, _)| self.0.join(format!("infra/{name}.yaml"))));
        let (template, architecture) = match parameters.get(Parameter::Architecture) {
            "arm64" => (self.0.join("template-arm64.yaml"), "arm64"),
            _ => (self.0.join("template.yaml"), "x86_64"),
        };
        let zip = self.0.join(format!("ec2-node-reaper-lambda-{architecture}.zip"));
        if let Some(missing) = manifests.iter().chain([&template, &zip]).find(|file| !file.is_file()) {
            return Err(unusable(missing, "is missing"));
        }
        Ok(Files { manifests, template })
    }
}
