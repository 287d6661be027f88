//! From a client's options to an assignment, and from that to the options of the engine that carries it out.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tiller_agent::{Budget, COMMAND_RULES_VARIABLE, ModelFlags, Options};
use tiller_protocol::{Assignment, AutoApprove, ProviderSettings};

const DEFAULT_TIMEOUT_SECONDS: u64 = 3600;

/// Fills what `assignment` leaves out from the options of the client that hands it over.
pub fn inherit(assignment: Assignment, client: &Options) -> Result<Assignment> {
    ensure!(
        client.budget != Some(Budget::Unlimited) || assignment.budget.is_some(),
        "work in the hub always has a budget. Give one in dollars"
    );
    let folder = assignment.folder.as_ref().or(client.roots.first()).context("name the folder to work in")?;
    let ModelFlags { provider, key, settings } = client.model.clone();
    // The client's key and address are for the client's provider alone.
    let inherited = match assignment.provider {
        Some(_) => assignment.clone(),
        None => Assignment {
            provider,
            model: assignment.model.clone().or(Some(settings).filter(|given| *given != ProviderSettings::default())),
            api_key: assignment.api_key.clone().or(key),
            ..assignment.clone()
        },
    };
    let hooks_dir = assignment.hooks_dir.clone().or_else(|| client.hooks_dir.clone());
    Ok(Assignment {
        hooks_dir: hooks_dir.map(std::path::absolute).transpose()?,
        folder: Some(std::path::absolute(folder)?),
        auto_approve: assignment.auto_approve.or(client.auto_approve),
        allow_network: assignment.allow_network.or(client.allow_network.then_some(true)),
        command_rules: assignment.command_rules.or_else(|| std::env::var(COMMAND_RULES_VARIABLE).ok()),
        budget: assignment.budget.or(client.budget.and_then(Budget::dollars)),
        timeout_seconds: assignment.timeout_seconds.or(client.timeout.map(|timeout| timeout.as_secs())),
        until: assignment.until.or(client.until.clone()),
        system_prompt: assignment.system_prompt.or(client.system.clone()),
        person: client.person.clone().or(assignment.person),
        ..inherited
    })
}

pub(crate) fn options(assignment: &Assignment, hub: &Options) -> Result<Options> {
    let assignment = assignment.clone();
    ensure!(assignment.budget.is_none_or(|dollars| dollars >= 0.0), "a budget cannot be negative");
    let default_timeout = (!assignment.waits_for_approval).then_some(DEFAULT_TIMEOUT_SECONDS);
    let options = Options {
        person: assignment.person,
        roots: vec![assignment.folder.context("name the folder to work in")?],
        model: ModelFlags {
            provider: assignment.provider,
            key: assignment.api_key,
            settings: assignment.model.unwrap_or_default(),
        },
        auto_approve: Some(assignment.auto_approve.unwrap_or_else(AutoApprove::unattended)),
        system: assignment.system_prompt,
        is_attended: assignment.waits_for_approval,
        allow_network: assignment.allow_network == Some(true),
        command_rules: assignment.command_rules,
        hooks_dir: assignment.hooks_dir,
        budget: assignment.budget.map(Budget::Dollars),
        timeout: assignment.timeout_seconds.filter(|seconds| *seconds > 0).or(default_timeout).map(Duration::from_secs),
        until: assignment.until,
        confines_until: true,
        // A team would be outside the limits of this work.
        teams: None,
        team_name: None,
        ..hub.clone()
    };
    crate::people::as_granted_now(options, hub)
}
