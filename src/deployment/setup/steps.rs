//! The changes that `setup` makes. Each can be repeated, so a second run carries on where the first stopped.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::SignedDuration;
use serde::de::IgnoredAny;
use serde_json::json;
use url::Url;

use super::draft::Draft;
use super::identity::Store;
use super::inventory::Stack;
use super::ownership::CLUSTER_TAG;
use super::site::{Site, soon};
use crate::aws::write_secret;
use crate::cli::terminal::note;
use crate::deployment::credential::{self, Anchor, issue_token};
use crate::failure::{Failure, Kind};
use crate::self_check::Checkup;
use crate::text::excerpt;

const TOKEN_LIFE: SignedDuration = SignedDuration::from_hours(8760);
/// A new right, in IAM or in Kubernetes, takes a few seconds to spread.
const SELF_CHECKS: usize = 3;
const PAUSE: Duration = Duration::from_secs(4);

pub struct Steps<'a> {
    site: &'a Site,
    pub manifests: Vec<PathBuf>,
    template: PathBuf,
    pub bucket: String,
    scratch: tempfile::TempDir,
}

fn failed(cause: String, fix: &str) -> Failure {
    Failure::new(Kind::SetupFailed, cause, fix)
}

impl<'a> Steps<'a> {
    /// Checks that the release's files are there.
    pub fn prepare(site: &'a Site, draft: &Draft, files: &Path, bucket: Option<&str>) -> Result<Self, Failure> {
        // All but the first hold an admission policy, which an older cluster refuses.
        let manifests = [
            ("rbac", true),
            ("admission-policy", site.is_recent),
            ("optional/evict", site.is_recent && draft.get("Evict") == "true"),
            ("optional/local-volumes", site.is_recent && draft.get("LocalVolumes") == "true"),
        ];
        let wanted = manifests.into_iter().filter(|(_, is_wanted)| *is_wanted);
        let manifests = Vec::from_iter(wanted.map(|(name, _)| files.join(format!("infra/{name}.yaml"))));
        let (template, architecture) = match draft.get("Architecture") {
            "arm64" => (files.join("template-arm64.yaml"), "arm64"),
            _ => (files.join("template.yaml"), "x86_64"),
        };
        let zip = files.join(format!("ec2-node-reaper-lambda-{architecture}.zip"));
        if let Some(missing) = manifests.iter().chain([&template, &zip]).find(|file| !file.is_file()) {
            let fix = "Run setup in a release's ec2-node-reaper-deploy folder, or name that with --files";
            return Err(Failure::new(Kind::InvalidArgument, format!("{} is missing", missing.display()), fix));
        }
        let scratch = tempfile::tempdir()
            .map_err(|error| failed(format!("No temporary folder could be made ({})", error.kind()), "Check TMPDIR"))?;
        let bucket =
            bucket.map_or_else(|| format!("ec2-node-reaper-{}-{}", site.account, site.tools.region), Into::into);
        Ok(Self { site, manifests, template, bucket, scratch })
    }

    pub fn apply_manifests(&self) -> Result<(), Failure> {
        let files = self.manifests.iter().map(|file| format!("--filename={}", file.display()));
        self.site.tools.kubectl(&Vec::from_iter(["apply".into()].into_iter().chain(files)))
    }

    /// Stands for every token that `setup` has put into this secret.
    pub fn anchor(&self, secret: &str) -> Anchor {
        Anchor::new(&format!("{}:{}:{secret}", self.site.account, self.site.tools.region))
    }

    pub async fn store_token(&self, draft: &Draft, store: Store, anchor: &Anchor) -> Result<(), Failure> {
        let (site, secret) = (self.site, draft.get("KubeconfigSecret"));
        let server = draft.list("ApiServer").first().and_then(|server| Url::parse(server).ok());
        let server = server.ok_or_else(|| failed("The stack names no server".into(), "Pass --api-server"))?;
        if store == (Store::Ours { is_deleted: true }) {
            site.tools.aws(&["secretsmanager", "restore-secret", &format!("--secret-id={secret}")])?;
        }
        note(&format!("Issuing a token, and storing it in the secret {secret}."));
        let token = issue_token(&site.api, TOKEN_LIFE, Some(anchor), soon()).await?;
        let tls_name = Some(draft.get("ApiTlsName").to_owned()).filter(|name| !name.is_empty());
        let kubeconfig = credential::kubeconfig(&server, site.admin.authority(), tls_name.as_ref(), &token);
        let tag = (store == Store::ToCreate).then_some((CLUSTER_TAG, site.cluster_uid.as_str()));
        write_secret(&site.aws, secret, &kubeconfig, tag, soon()).await
    }

    /// Its name can be guessed, so one that is somebody else's is never used.
    pub fn upload(&self) -> Result<(), Failure> {
        let Site { tools, account, .. } = self.site;
        let bucket = format!("--bucket={}", self.bucket);
        match tools.read::<IgnoredAny>(&["s3api", "head-bucket", &bucket, "--expected-bucket-owner", account]) {
            Ok(_) => {}
            Err(refusal) if refusal.says("(404)") => tools.aws(&["s3", "mb", &format!("s3://{}", self.bucket)])?,
            Err(refusal) => {
                let cause = format!("The bucket {} cannot be used, since {}", self.bucket, refusal.why);
                return Err(failed(cause, "Name one of this account and region with --bucket"));
            }
        }
        let template = format!("--template-file={}", self.template.display());
        let packaged = format!("--output-template-file={}", self.packaged().display());
        tools.aws(&["cloudformation", "package", &template, &packaged, &format!("--s3-bucket={}", self.bucket)])
    }

    fn packaged(&self) -> PathBuf {
        self.scratch.path().join("packaged.yaml")
    }

    /// CloudFormation goes on after a Ctrl-C, and takes no change until it is done.
    pub fn clear_the_way(&self, stack: Option<&Stack>) -> Result<(), Failure> {
        let (Site { tools, name, .. }, mut stack) = (self.site, stack.cloned());
        while let Some(busy) = stack
            .as_ref()
            .filter(|it| it.stack_status.ends_with("_IN_PROGRESS") && it.stack_status != "REVIEW_IN_PROGRESS")
        {
            note(&format!("Waiting for the stack, which is {}.", busy.stack_status));
            std::thread::sleep(PAUSE);
            stack = self.site.stack()?;
        }
        if stack.is_some_and(|stack| stack.stack_status.starts_with("ROLLBACK_")) {
            tools.aws(&["cloudformation", "delete-stack", "--stack-name", name])?;
            tools.aws(&["cloudformation", "wait", "stack-delete-complete", "--stack-name", name])?;
        }
        Ok(())
    }

    pub fn deploy(&self, draft: &Draft) -> Result<(), Failure> {
        let (template, bucket) =
            (format!("--template-file={}", self.packaged().display()), format!("--s3-bucket={}", self.bucket));
        let pairs = Vec::from_iter(draft.parameters.iter().map(|(name, value)| format!("{name}={value}")));
        let start = ["cloudformation", "deploy", "--stack-name", &self.site.name, &template, &bucket];
        let flags = ["--capabilities", "CAPABILITY_IAM", "--no-fail-on-empty-changeset", "--parameter-overrides"];
        self.site.tools.aws(&Vec::from_iter(start.into_iter().chain(flags).chain(pairs.iter().map(String::as_str))))
    }

    /// With an audience, the function tries its role's token in place of its stored one.
    pub fn self_check(&self, audience: Option<&str>) -> Result<Checkup, Failure> {
        let mut payload = json!({"action": "doctor"});
        audience.into_iter().for_each(|audience| payload["audience"] = json!(audience));
        let mut checkup = self.invoke(&payload.to_string())?;
        for _ in 1..SELF_CHECKS {
            if !checkup.ok {
                std::thread::sleep(PAUSE);
                checkup = self.invoke(&payload.to_string())?;
            }
        }
        Ok(checkup)
    }

    fn invoke(&self, payload: &str) -> Result<Checkup, Failure> {
        let answer = self.scratch.path().join("answer.json");
        let start = ["lambda", "invoke", "--function-name", &self.site.name, "--payload", payload];
        let rest = ["--cli-binary-format", "raw-in-base64-out", "--cli-read-timeout", "0", &answer.to_string_lossy()];
        self.site.tools.read::<IgnoredAny>(&[&start[..], &rest].concat()).map_err(|refusal| refusal.into_failure())?;
        let answer = std::fs::read_to_string(&answer).unwrap_or_default();
        serde_json::from_str(&answer).map_err(|_| {
            failed(
                format!("The function did not answer the self-check ({})", excerpt(&answer, 400)),
                "Look in its log, and run setup again",
            )
        })
    }
}
