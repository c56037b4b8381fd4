//! From the findings to the end: showing them, asking, and taking the steps in order.

use serde::Serialize;

use super::draft::Draft;
use super::draft::Standing;
use super::identity::{SignIn, Store};
use super::inventory::Stack;
use super::keyless;
use super::parameters::terraform_block;
use super::site::Site;
use super::steps::Steps;
use super::tools::Tools;
use crate::cli::args::{Output, SetupOptions};
use crate::cli::command::Exit;
use crate::cli::terminal::{self, Table, Tone, note};
use crate::cli::{checkup, question};
use crate::failure::{Failure, Kind};
use crate::self_check::Checkup;
use crate::text::{printable, quoted};

/// What `-o json` prints.
#[derive(Serialize)]
pub struct Outcome {
    pub name: String,
    pub account: String,
    pub region: String,
    #[serde(flatten)]
    pub draft: Draft,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authentication_configuration: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub self_check: Option<Checkup>,
}

pub struct Job<'a> {
    pub options: &'a SetupOptions,
    pub site: Site,
    pub stack: Option<Stack>,
    pub identity: SignIn,
    pub is_anybody_paged: bool,
}

fn findings(draft: &Draft) -> String {
    let mut table = Table::new(&["FINDING", "STATUS", "VALUE", "WHY"]);
    for finding in &draft.findings {
        let (tone, why) = match finding.status {
            Standing::Blocked => (Tone::Bad, format!("{}.", finding.why)),
            Standing::Unknown => (Tone::Caution, finding.why.clone()),
            _ => (Tone::Good, finding.why.clone()),
        };
        let value = if finding.value.is_empty() { "-" } else { &finding.value };
        table.row([Tone::Plain.on(finding.name), tone.on(finding.status), Tone::Plain.on(value), Tone::Plain.on(why)]);
    }
    let next = draft.next.iter().map(|line| format!("Also: {}\n", printable(line)));
    format!("\n{}\n{}", table.render(), next.collect::<String>())
}

impl Job<'_> {
    /// Stdout is kept for the module block, or for JSON.
    fn show(&self, text: &str) -> Result<(), Failure> {
        terminal::show(if self.options.print.is_some() { Output::Json } else { self.options.format.output }, text)
    }

    pub async fn finish(&self, outcome: &mut Outcome) -> Result<Exit, Failure> {
        let (options, site) = (self.options, &self.site);
        self.show(&findings(&outcome.draft))?;
        if let Some(obstacle) = outcome.draft.obstacle() {
            return Err(Failure::new(Kind::Refused, "Nothing was changed", &obstacle.why));
        }
        if options.print.is_some() || site.clients.settings.dry_run {
            self.show_configuration(outcome)?;
            if options.print.is_some() {
                terminal::print(&terraform_block(&site.name, &outcome.draft.parameters))?;
                note("Before you apply it, give the reaper its identity, as docs/deploy.md describes.");
            }
            note("Nothing was changed.");
            return Ok(Exit::Success);
        }
        Tools::require(&["kubectl"])?;
        if self.stack.is_none() && self.function_role().is_some() {
            let cause = format!("There is a function {}, which no stack of that name made", site.name);
            return Err(Failure::new(
                Kind::Refused,
                cause,
                "Choose another --name, and remove the old function once the new one works",
            ));
        }
        let steps = Steps::prepare(site, &outcome.draft, &options.files, options.bucket.as_deref())?;
        if !self.is_agreed(&steps, &outcome.draft) {
            return Ok(Exit::Declined);
        }
        let checkup = self.install(&steps, outcome).await?;
        self.show(&format!("\n{}", checkup::table(&checkup)))?;
        let is_ok = outcome.self_check.insert(checkup).ok;
        note(&match (is_ok, outcome.draft.store().is_empty() || outcome.draft.get("ApiAudience").is_empty()) {
            (true, _) => format!("The function works. Prove it with `ec2-node-reaper drill --function {} --region {}`.", site.name, site.tools.region),
            (false, true) => "The self-check failed. Mend what it names, and run setup again.".into(),
            (false, false) => "The keyless self-check failed, so the function keeps its stored token. Mend what it names, and run setup again.".into(),
        });
        Ok(if is_ok { Exit::Success } else { Exit::Failed })
    }

    fn is_agreed(&self, steps: &Steps, draft: &Draft) -> bool {
        let site = &self.site;
        let manifests = Vec::from_iter(steps.manifests.iter().map(|file| file.display().to_string()));
        let verb = match &self.stack {
            None => "Create",
            Some(stack) if stack.never_deployed() => "Replace the failed first deploy of",
            Some(_) => "Update",
        };
        let set = draft.parameters.iter().filter(|(name, _)| draft.was_given(name));
        let set: String = set.map(|(name, value)| format!(" {name}={}", quoted(value))).collect();
        note("");
        note(&format!(
            "Cluster {} (context {}), AWS region {}, account {}.",
            site.admin.server(),
            site.admin.context,
            site.tools.region,
            site.account
        ));
        note(&format!("- Apply {}.", manifests.join(", ")));
        if self.stores_a_token(draft) {
            note(&format!("- Store a new token in the secret {}.", draft.get("KubeconfigSecret")));
        }
        note(&format!("- Upload the function to the bucket {}, and make that if need be.", steps.bucket));
        note(&format!("- {verb} the stack {}{}{set}.", site.name, if set.is_empty() { "" } else { ", with" }));
        note("- Run the self-check in the function.");
        let warning = if self.is_anybody_paged { "" } else { "Nobody will be paged. " };
        self.options.asking.yes || question::ask(&format!("{warning}Go ahead?"))
    }

    /// A stack on its way to being keyless keeps the token that it has.
    fn stores_a_token(&self, draft: &Draft) -> bool {
        match self.identity.store {
            Store::ToCreate | Store::Ours { is_deleted: true } => true,
            Store::Ours { .. } => draft.get("ApiAudience").is_empty(),
            Store::None | Store::HandMade => false,
        }
    }

    async fn install(&self, steps: &Steps<'_>, outcome: &mut Outcome) -> Result<Checkup, Failure> {
        let store = self.identity.store;
        let stored = match store {
            // An earlier run may have taken it out of the stack, and stopped before it ended the token.
            Store::None => self.site.usual_secret(),
            _ => outcome.draft.store(),
        };
        let anchor = steps.anchor(&stored);
        steps.apply_manifests()?;
        if self.stores_a_token(&outcome.draft) {
            steps.store_token(&outcome.draft, store, &anchor).await?;
        }
        steps.upload()?;
        steps.clear_the_way(self.stack.as_ref())?;
        steps.deploy(&outcome.draft)?;
        let audience = outcome.draft.get("ApiAudience").to_owned();
        let is_on_trial = !audience.is_empty() && store != Store::None;
        let mut checkup = steps.self_check(is_on_trial.then_some(&audience))?;
        if !audience.is_empty() && (!checkup.ok || self.options.keyless) {
            self.show_configuration(outcome)?;
        }
        if checkup.ok && is_on_trial {
            let draft = &mut outcome.draft;
            ["KubeconfigSecret", "KubeconfigParameter", "KmsKeyArn"].iter().for_each(|name| draft.set(name, ""));
            steps.deploy(draft)?;
            checkup = steps.self_check(None)?;
            note(&format!("The function no longer reads {stored}, so you can delete that."));
        }
        if checkup.ok && store != Store::HandMade {
            self.site.tools.kubectl(&anchor.revoke_others())?;
        }
        Ok(checkup)
    }

    fn function_role(&self) -> Option<String> {
        let query = ["lambda", "get-function-configuration", "--function-name", &self.site.name, "--query", "Role"];
        self.site.tools.read(&query).ok()
    }

    /// The role has its ARN only once the stack exists.
    fn show_configuration(&self, outcome: &mut Outcome) -> Result<(), Failure> {
        let audience = outcome.draft.get("ApiAudience");
        if audience.is_empty() {
            return Ok(());
        }
        let role = self.function_role();
        let role = role.as_deref();
        let issuer = self.identity.issuer.as_deref().unwrap_or("ISSUER_URL");
        let configuration = keyless::configuration(issuer, audience, role.unwrap_or("ROLE_ARN"));
        let pending = if role.is_some() { "" } else { "ROLE_ARN stands for the stack's output of that name.\n" };
        self.show(&format!("\n---\n{configuration}---\n{pending}{}", keyless::instructions(self.site.distribution())))?;
        outcome.authentication_configuration = Some(configuration);
        Ok(())
    }
}
