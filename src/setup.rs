//! From settings to clients: the one place where the loop is wired to AWS and Kubernetes.

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;

use crate::aws::{Aws, AwsConfig, Ec2, publish};
use crate::failure::{Failure, Kind};
use crate::kubernetes::{Api, Kubernetes, Loader, NodeReader, Venue, rights};
use crate::net::Deadline;
use crate::reaper::Reaper;
use crate::report::{Notification, Report};
use crate::settings::{self, Environment, Settings};

const LONGEST_PUBLISH: Duration = Duration::from_secs(10);

pub type LiveReaper = Reaper<Kubernetes, Ec2>;

pub struct Setup {
    pub settings: Settings,
    pub loader: Loader,
}

impl Setup {
    /// Makes no call. Missing AWS credentials are an error only where they are used.
    pub fn new(env: &Environment, context: Option<String>, venue: Venue) -> Result<Self, Failure> {
        let settings = Settings::read(env)?;
        let source = settings.kubeconfig.clone().ok_or_else(|| {
            let fix = format!(
                "Set {} or {}; for a local run, {}",
                settings::KUBECONFIG_SECRET,
                settings::KUBECONFIG_PARAMETER,
                settings::KUBECONFIG
            );
            Failure::new(Kind::InvalidSettings, "No kubeconfig is set", fix)
        })?;
        let aws = AwsConfig::read(env).and_then(Aws::new).map(Rc::new);
        Ok(Self { settings, loader: Loader { source, context, venue, aws } })
    }

    pub fn cluster(&self) -> Kubernetes {
        let home = self.loader.aws.as_ref().ok().map(|aws| aws.config.region.clone());
        let reader = NodeReader {
            selector: self.settings.selector.clone(),
            adopt: self.settings.adopt,
            keeps_all_labels: self.settings.local_volumes,
            home,
        };
        Kubernetes {
            api: Api::new(self.loader.clone()),
            reader,
            rights: rights(&self.settings),
            dry_run: self.settings.dry_run,
        }
    }

    /// Tells the topic, if there is one, what a run changed. A failure blocks nothing: the report says that nobody was told.
    pub async fn announce(&self, reaper: &LiveReaper, report: &mut Report, deadline: Deadline) {
        let Some(topic) = &self.settings.notify_topic else { return };
        let Some(message) = Notification::about(report, &reaper.cluster.api.server().unwrap_or_default()) else {
            return;
        };
        let deadline = deadline.min(Deadline::after(LONGEST_PUBLISH));
        if let Err(failure) = publish(&reaper.cloud.0, topic, &message.subject, &message.by_protocol(), deadline).await
        {
            tracing::warn!("{failure}");
            report.notes.push(format!("The notification was not sent. {failure}"));
        }
    }

    pub fn reaper(&self) -> Result<LiveReaper, Failure> {
        let ec2 = Ec2(self.loader.aws.clone()?);
        Ok(Reaper::new(self.cluster(), ec2, self.settings.clone(), Timestamp::now))
    }
}
