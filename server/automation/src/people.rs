//! Holding an engine to what a shared hub grants its person.

use anyhow::{Context, Result, ensure};
use tiller_agent::{Options, Pool};
use tiller_config::{Grant, People};
use tiller_protocol::{ProviderSettings, Role};

/// The options of an engine that works for `person`.
pub fn granted(mut options: Options, person: &str, grant: &Grant) -> Options {
    // With no cap it still counts, for one that is set later in the day.
    options.pools.push(Pool {
        name: person.into(),
        dollars: grant.daily_budget.unwrap_or(f64::INFINITY),
        is_daily: true,
    });
    Options { person: Some(person.into()), is_confined: grant.role < Role::Admin, ..options }
}

/// Work that was saved long ago runs with the rights that its person has today. One who never signed on, such as a
/// chat's user, has only a name.
pub(crate) fn as_granted_now(options: Options, hub: &Options) -> Result<Options> {
    let Some(person) = options.person.clone() else { return Ok(options) };
    let people = People::new(&options.data_dir);
    let Some(identity) = people.identity(&person)? else { return Ok(options) };
    let sign_on = people.sign_on()?;
    let grant = sign_on.as_ref().and_then(|sign_on| sign_on.grant(&person, &identity));
    let grant = grant.filter(|grant| grant.role >= Role::Member);
    let grant =
        grant.with_context(|| format!("{person} is no longer a member of this hub, so their work does not run"))?;
    let options = granted(options, &person, grant);
    ensure!(
        !options.is_confined || !needs_admin(&options, hub),
        "{person} is no longer an admin, and this work has the network, hooks or model settings of its own. Save it anew"
    );
    Ok(options)
}

/// What the gate does not hold a member to, since they cannot ask for it.
fn needs_admin(work: &Options, hub: &Options) -> bool {
    let only_named = ProviderSettings { model: work.model.settings.model.clone(), ..ProviderSettings::default() };
    (work.allow_network && !hub.allow_network)
        || (work.hooks_dir.is_some() && work.hooks_dir != hub.hooks_dir)
        || ![&only_named, &hub.model.settings].contains(&&work.model.settings)
}
