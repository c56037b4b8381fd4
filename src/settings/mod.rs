//! The `REAPER_*` settings. Each is also a CLI flag and a template parameter.

pub mod api;
mod environment;
mod selector;

use jiff::SignedDuration;

pub use api::{ApiAddress, ServerFilter, ServerSearch, is_loopback};
pub use environment::Environment;
pub use selector::{Selector, is_dns_name};

use crate::decide::{Policy, ReleaseMode, Stopped};
use crate::failure::{Failure, Kind};
use crate::model::{Tag, Topic};
use crate::text::excerpt;

pub const KUBECONFIG: &str = "KUBECONFIG";
pub const KUBECONFIG_SECRET: &str = "REAPER_KUBECONFIG_SECRET";
pub const KUBECONFIG_PARAMETER: &str = "REAPER_KUBECONFIG_PARAMETER";
pub const API_SERVER: &str = "REAPER_API_SERVER";
pub const API_CA: &str = "REAPER_API_CA";
pub const API_TLS_NAME: &str = "REAPER_API_TLS_NAME";
pub const API_AUDIENCE: &str = "REAPER_API_AUDIENCE";
pub const FIND_SERVERS: &str = "REAPER_FIND_SERVERS";
pub const GRACE: &str = "REAPER_GRACE";
pub const STRANDED_AFTER: &str = "REAPER_STRANDED_AFTER";
pub const MAX_WAIT: &str = "REAPER_MAX_WAIT";
pub const DRY_RUN: &str = "REAPER_DRY_RUN";
pub const SELECTOR: &str = "REAPER_SELECTOR";
pub const FORGOTTEN_LIMIT: &str = "REAPER_FORGOTTEN_LIMIT";
pub const RELEASE: &str = "REAPER_RELEASE";
pub const STOPPED: &str = "REAPER_STOPPED";
pub const NOTIFY_TOPIC: &str = "REAPER_NOTIFY_TOPIC";
pub const EVICT: &str = "REAPER_EVICT";
pub const LOCAL_VOLUMES: &str = "REAPER_LOCAL_VOLUMES";
pub const ADOPT: &str = "REAPER_ADOPT";
pub const VPC: &str = "REAPER_VPC";
pub const CLUSTER_TAG: &str = "REAPER_CLUSTER_TAG";

/// Not a `REAPER_` name, since an older CLI refuses a function that has one which it does not know.
pub const ALARM_TOPIC: &str = "ALARM_TOPIC_ARN";

/// Each names a credential, so only one may be set.
pub const SOURCES: [&str; 4] = [KUBECONFIG, KUBECONFIG_SECRET, KUBECONFIG_PARAMETER, API_AUDIENCE];
pub const API: [&str; 5] = [API_SERVER, API_CA, API_TLS_NAME, API_AUDIENCE, FIND_SERVERS];

pub const NAMES: [&str; 21] = [
    KUBECONFIG_SECRET,
    KUBECONFIG_PARAMETER,
    API_SERVER,
    API_CA,
    API_TLS_NAME,
    API_AUDIENCE,
    FIND_SERVERS,
    GRACE,
    STRANDED_AFTER,
    MAX_WAIT,
    DRY_RUN,
    SELECTOR,
    FORGOTTEN_LIMIT,
    RELEASE,
    STOPPED,
    EVICT,
    LOCAL_VOLUMES,
    ADOPT,
    VPC,
    NOTIFY_TOPIC,
    CLUSTER_TAG,
];

const LONGEST_DURATION: SignedDuration = SignedDuration::from_hours(720);
const DURATION_FORMS: &str = "a duration of up to 720h, such as 120, 120s, 2m or PT2M";
/// VPC ids share EC2's 200 filter values with the addresses that are looked up.
const MOST_VPCS: usize = 50;

#[derive(Clone, Debug)]
pub struct Settings {
    pub kubeconfig: Option<KubeconfigSource>,
    pub api: ApiAddress,
    pub grace: SignedDuration,
    pub stranded_after: SignedDuration,
    /// Unset, it depends on the trigger.
    pub max_wait: Option<SignedDuration>,
    pub dry_run: bool,
    pub selector: Selector,
    pub forgotten_limit: usize,
    pub release: ReleaseMode,
    pub stopped: Stopped,
    pub notify_topic: Option<Topic>,
    /// Where the alarms that page go. It also gets a message that names the Node.
    pub alarm_topic: Option<Topic>,
    pub evict: bool,
    pub local_volumes: bool,
    pub adopt: bool,
    pub vpcs: Vec<String>,
    pub cluster_tag: Option<Tag>,
}

#[derive(Clone, Debug)]
pub enum KubeconfigSource {
    /// One path, or several joined as in `PATH`.
    Files(String),
    Secret(String),
    Parameter(String),
    /// No kubeconfig: STS gives our AWS role a token for this audience.
    Role(String),
    /// No kubeconfig: `setup` has sent a token, to have it tried.
    Trial(secrecy::SecretString),
}

impl Settings {
    pub fn policy(&self) -> Policy {
        let Self { grace, stranded_after, release, stopped, forgotten_limit, evict, local_volumes, adopt, .. } = *self;
        let (vpcs, has_a_selector) = (self.vpcs.clone(), !self.selector.is_empty());
        Policy {
            grace,
            stranded_after,
            release,
            stopped,
            forgotten_limit,
            evict,
            local_volumes,
            adopt,
            vpcs,
            has_a_selector,
        }
    }

    pub fn read(environment: &Environment) -> Result<Self, Failure> {
        let env = our_variables(environment)?;
        let selector_forms = "a Kubernetes label selector, such as pool=web or tier in (a,b),!gpu";
        let vpc_forms = format!("up to {MOST_VPCS} VPC ids separated by commas, such as vpc-0a1b2c3d");
        let server_forms = "up to 9 addresses separated by commas, such as https://10.0.1.10:6443";
        let vpcs: Vec<_> = env.parse(VPC, &vpc_forms, vpc_ids)?.unwrap_or_default();
        let filter = env.parse(FIND_SERVERS, "tag:KEY=VALUE or group:sg-ID", ServerFilter::parse)?;
        if filter.is_some() && vpcs.is_empty() {
            let fix = format!("Set {VPC} to the cluster's VPCs");
            return Err(Failure::new(
                Kind::InvalidSettings,
                format!("{FIND_SERVERS} needs to know where to look"),
                fix,
            ));
        }
        Ok(Self {
            kubeconfig: kubeconfig_source(&env)?,
            api: ApiAddress {
                servers: env.parse(API_SERVER, server_forms, api::servers)?.unwrap_or_default(),
                authority: env.parse(API_CA, "the cluster's CA certificate, as PEM or its base64", api::authority)?,
                tls_name: env.parse(
                    API_TLS_NAME,
                    "a name in the server's certificate, such as kubernetes",
                    api::tls_name,
                )?,
                search: filter.map(|filter| ServerSearch { filter, vpcs: vpcs.clone() }),
            },
            grace: env.parse(GRACE, DURATION_FORMS, duration)?.unwrap_or(SignedDuration::from_mins(2)),
            stranded_after: env
                .parse(STRANDED_AFTER, "a duration from 2m to 60m, such as 5m or 300s", |text| {
                    duration(text).filter(|after| (120..=3600).contains(&after.as_secs()))
                })?
                .unwrap_or(SignedDuration::from_mins(5)),
            max_wait: env.parse(MAX_WAIT, DURATION_FORMS, duration)?,
            dry_run: env.flag(DRY_RUN)?,
            selector: env.parse(SELECTOR, selector_forms, Selector::parse)?.unwrap_or_default(),
            forgotten_limit: env
                .parse(FORGOTTEN_LIMIT, "a whole number, 0 or more", |text| text.parse().ok())?
                .unwrap_or(10),
            release: env.parse(RELEASE, "auto, always or off", |text| text.parse().ok())?.unwrap_or(ReleaseMode::Auto),
            stopped: env.parse(STOPPED, "keep or release", |text| text.parse().ok())?.unwrap_or(Stopped::Keep),
            notify_topic: env.parse(NOTIFY_TOPIC, "the ARN of a standard SNS topic", Topic::parse)?,
            alarm_topic: environment.parse(ALARM_TOPIC, "the ARN of a standard SNS topic", Topic::parse)?,
            evict: env.flag(EVICT)?,
            local_volumes: env.flag(LOCAL_VOLUMES)?,
            adopt: env.flag(ADOPT)?,
            vpcs,
            cluster_tag: env.parse(
                CLUSTER_TAG,
                "an EC2 tag as KEY or KEY=VALUE, such as kubernetes.io/cluster/prod",
                Tag::parse,
            )?,
        })
    }
}

/// Upper-cases our names and refuses unknown ones: a mistyped dry run must not delete.
fn our_variables(environment: &Environment) -> Result<Environment, Failure> {
    let mut ours = Environment::default();
    ours.set(KUBECONFIG, environment.get(KUBECONFIG).unwrap_or_default());
    for (typed, value) in environment.iter() {
        let name = typed.to_ascii_uppercase();
        if !name.starts_with("REAPER_") || value.is_empty() {
            continue;
        }
        if !NAMES.contains(&name.as_str()) {
            let cause = format!("{} is not a setting", excerpt(typed, 64));
            let fix = format!("Remove it, or use one of {}", NAMES.join(", "));
            return Err(Failure::new(Kind::InvalidSettings, cause, fix));
        }
        if ours.get(&name).is_some_and(|earlier| earlier != value) {
            let cause = format!("{name} is set twice, in different letter case");
            return Err(Failure::new(Kind::InvalidSettings, cause, "Keep only one"));
        }
        ours.set(&name, value);
    }
    Ok(ours)
}

fn kubeconfig_source(env: &Environment) -> Result<Option<KubeconfigSource>, Failure> {
    let name_or_arn = |text: &str| {
        let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/_+=.@:!-".contains(c));
        (plain && text.len() <= 700).then(|| text.to_string())
    };
    let path = |text: &str| (text.len() <= 1024 && !text.contains(['\n', '{'])).then(|| text.to_string());
    let stored = "a name or an ARN, not the kubeconfig itself";
    let sources = [
        env.parse(KUBECONFIG, "a file's path, not the kubeconfig itself", path)?.map(KubeconfigSource::Files),
        env.parse(KUBECONFIG_SECRET, stored, name_or_arn)?.map(KubeconfigSource::Secret),
        env.parse(KUBECONFIG_PARAMETER, stored, name_or_arn)?.map(KubeconfigSource::Parameter),
        env.parse(API_AUDIENCE, "up to 256 letters, digits and / _ . : -", api::audience)?.map(KubeconfigSource::Role),
    ];
    let mut sources = sources.into_iter().flatten();
    let source = sources.next();
    if sources.next().is_some() {
        let cause = format!("More than one of {} is set", SOURCES.join(", "));
        return Err(Failure::new(Kind::InvalidSettings, cause, "Keep the one for the cluster that you mean"));
    }
    Ok(source)
}

/// Seconds, or what jiff reads as a duration.
pub fn any_duration(text: &str) -> Option<SignedDuration> {
    let parsed = match text.parse() {
        Ok(seconds) => SignedDuration::from_secs(seconds),
        Err(_) => text.to_ascii_lowercase().parse().ok()?,
    };
    // jiff reads 02:00 as two hours, where a person may mean two minutes.
    (!parsed.is_negative() && !text.contains(':')).then_some(parsed)
}

fn duration(text: &str) -> Option<SignedDuration> {
    any_duration(text).filter(|parsed| *parsed <= LONGEST_DURATION)
}

fn vpc_ids(text: &str) -> Option<Vec<String>> {
    let text = text.to_ascii_lowercase();
    let ids: Vec<String> = text.split([',', ' ']).filter(|id| !id.is_empty()).map(String::from).collect();
    let valid = |id: &String| api::is_an_id("vpc-", id);
    ((1..=MOST_VPCS).contains(&ids.len()) && ids.iter().all(valid)).then_some(ids)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::seeded;

    fn read(pairs: &[(&str, &str)]) -> Result<Settings, Failure> {
        Settings::read(&pairs.iter().copied().collect())
    }

    #[test]
    fn empty_values_mean_the_defaults() {
        let settings = read(&NAMES.map(|name| (name, " "))).unwrap();
        assert_eq!(settings.grace.as_secs(), 120);
        assert!(settings.max_wait.is_none() && settings.kubeconfig.is_none());
        assert_eq!((settings.forgotten_limit, settings.release), (10, ReleaseMode::Auto));
        assert!(!settings.dry_run && !settings.adopt && settings.vpcs.is_empty());
    }

    #[test]
    fn letter_case_and_stray_spaces_do_not_matter() {
        let pairs = [("reaper_dry_run", " TRUE\r\n"), (RELEASE, "Off "), (VPC, "VPC-0A1B2C3D , vpc-11111111")];
        let settings = read(&pairs).unwrap();
        assert!(settings.dry_run);
        assert_eq!(settings.release, ReleaseMode::Off);
        assert_eq!(settings.vpcs, ["vpc-0a1b2c3d", "vpc-11111111"]);
    }

    #[test]
    fn a_bad_value_is_named_but_not_repeated() {
        for (name, value) in [
            (GRACE, "soon!"),
            (GRACE, "-5"),
            (GRACE, "P2M"),
            (GRACE, "02:00:00"),
            (MAX_WAIT, "99999999999999"),
            (DRY_RUN, "ture"),
            (ADOPT, "maybe"),
            (SELECTOR, "a b c"),
            (FORGOTTEN_LIMIT, "-1"),
            (RELEASE, "never"),
            (VPC, "vpc-*"),
            (API_SERVER, "https://me:hunter2@api"),
            (API_CA, "hunter2"),
            (API_TLS_NAME, "https://api"),
            (API_AUDIENCE, "any*"),
            (KUBECONFIG_SECRET, "token: hunter2"),
            (KUBECONFIG, "kind: Config\ntoken: hunter2"),
        ] {
            let failure = read(&[(name, value)]).expect_err(value);
            assert!(failure.message.starts_with(&format!("{name} is not valid. Set it to ")), "{failure}");
            assert!(!failure.message.contains(value), "{failure}");
        }
    }

    #[test]
    fn unknown_doubled_and_competing_names_stop_the_run() {
        let message = |pairs| read(pairs).unwrap_err().message;
        assert!(message(&[("REAPER_DRYRUN", "true")]).starts_with("REAPER_DRYRUN is not a setting"));
        assert!(message(&[(DRY_RUN, "false"), ("Reaper_Dry_Run", "true")]).contains("set twice"));
        assert!(message(&[(KUBECONFIG, "a"), (KUBECONFIG_SECRET, "b")]).starts_with("More than one"));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_spelling_of_a_duration_is_the_same(m in 0..1000i64) {
            for text in [format!("{}", m * 60), format!("{}S", m * 60), format!(" {m}m "), format!("{m} M"), format!("PT{m}M"), format!("pt{m}m")] {
                prop_assert_eq!(read(&[(GRACE, &text)]).unwrap().grace, SignedDuration::from_mins(m));
            }
        }

        #[test]
        fn any_value_is_taken_or_refused_by_name(name in prop::sample::select(&NAMES[..]), value in "[-+0-9.:a-zPT é]{0,24}") {
            if let Err(failure) = read(&[(name, &value)]) {
                prop_assert!(failure.message.starts_with(name));
            }
        }
    }
}
