//! `setup`: from a running cluster to a checked function, after one yes.

mod draft;
mod extras;
mod flags;
mod identity;
mod inventory;
mod job;
mod keyless;
mod ownership;
mod parameters;
mod placement;
mod reach;
mod servers;
mod site;
mod steps;
mod survey;
mod tools;

use crate::cli::args::{Cli, Output, SetupOptions};
use crate::cli::command::Exit;
use crate::cli::terminal;
use crate::failure::Failure;
use crate::settings::Environment;
use draft::Draft;
use draft::Found;
use job::{Job, Outcome};
use site::Site;
use tools::Tools;

pub async fn run(cli: &Cli, options: &SetupOptions, env: Environment) -> Result<Exit, Failure> {
    let given = flags::given(cli, options)?;
    Tools::require(&["aws"])?;
    let site = Site::open(cli, &options.name, env).await?;
    let stack = site.stack()?;
    let kept = stack.as_ref().filter(|stack| !stack.never_deployed()).map(|stack| {
        stack.parameters.iter().map(|it| (it.parameter_key.clone(), it.parameter_value.clone())).collect()
    });
    let mut draft = Draft::new(given, kept);
    draft.note("region", site.region.clone());
    draft.note("distribution", Found::sure(format!("{:?}", site.distribution()).to_lowercase(), "As its Nodes show."));
    let machines = survey::machines(&site, &mut draft);
    let identity = identity::examine(&site, stack.as_ref(), options.keyless, &mut draft).await?;
    let is_placed = draft.obstacle().is_none();
    let way = survey::addresses(&site, &machines, &mut draft).await;
    if is_placed {
        survey::network(&site, &machines, way, &mut draft);
    }
    let is_anybody_paged = extras::paging(&site, &mut draft);
    extras::suggest(&site, &machines, &mut draft).await;

    let (name, account, region) = (site.name.clone(), site.account.clone(), site.tools.region.to_string());
    let mut outcome = Outcome { name, account, region, draft, authentication_configuration: None, self_check: None };
    let job = Job { options, site, stack, identity, is_anybody_paged };
    let exit = job.finish(&mut outcome).await;
    if options.format.output == Output::Json {
        terminal::print_json(&outcome)?;
    }
    exit
}
