//! Which model plays which role in a turn, and which stands in when one is down.

use std::sync::Arc;

use anyhow::Result;
use tiller_config::Managed;
use tiller_models::{Failure, FailureKind, Model};
use tiller_protocol::{AgentDefinition, Mode, ModelRoles, Settings};

use super::Turn;
use crate::{lock, prompt::agents};

/// With a fallback at hand, a model gets this many tries, and no long wait between them.
const TRIES_BEFORE_FALLBACK: u32 = 2;
const LONGEST_WAIT_SECONDS: u64 = 10;

#[derive(Clone)]
pub(crate) enum Role {
    /// Plans or acts, as the mode has it.
    Main,
    Subagent(Option<Arc<AgentDefinition>>),
    Summary,
}

impl Role {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Main => "main",
            Self::Subagent(_) => "subagent",
            Self::Summary => "summary",
        }
    }
}

/// All that the choice of a role's model depends on.
#[derive(PartialEq)]
pub(super) struct Circumstances {
    settings: Settings,
    managed: Managed,
    mode: Mode,
    /// The accounts that the turn has given up on.
    down: Vec<String>,
}

impl Turn {
    pub(super) fn circumstances(&self) -> Result<Circumstances> {
        let (settings, mode) = (self.task.world.config.settings()?, self.task.state(|state| state.mode));
        Ok(Circumstances { settings, managed: Managed::load()?, mode, down: lock(&self.down).clone() })
    }

    pub(super) async fn cast(
        &self,
        role: Role,
        Circumstances { settings, mode, down, .. }: &Circumstances,
    ) -> Result<Arc<Model>> {
        let world = &self.task.world;
        let ModelRoles { subagent, summary, fallback, .. } = world.options.model.roles(settings);
        let (named, agent) = match role {
            Role::Main => (None, self.task.state(|state| state.agent.clone())),
            Role::Subagent(agent) => (subagent, agent),
            Role::Summary => (summary, None),
        };
        let model = match named {
            Some(name) => world.named_model(settings, &name).await?,
            None => world.model(settings, *mode).await?,
        };
        let model = agents::model(world, agent.as_deref(), model, settings).await?;
        match fallback.filter(|_| down.contains(&model.account)) {
            Some(name) => world.named_model(settings, &name).await,
            None => Ok(model),
        }
    }

    /// Gives up on `model` for the rest of the turn, if it seems to be down and there is a fallback to take over.
    pub(super) fn falls_back(&self, model: &Model, failure: &Failure, tries: u32) -> Result<bool> {
        let is_hopeless = match failure.kind {
            FailureKind::Payment => true,
            FailureKind::Transient if failure.is_outage() => {
                let wait = failure.retry_delay(tries).filter(|_| tries < TRIES_BEFORE_FALLBACK);
                wait.is_none_or(|wait| wait.as_secs() > LONGEST_WAIT_SECONDS)
            }
            _ => false,
        };
        let world = &self.task.world;
        let fallback = world.options.model.roles(&world.config.settings()?).fallback;
        let Some(fallback) = fallback.filter(|fallback| is_hopeless && *fallback != model.account) else {
            return Ok(false);
        };
        if super::is_new(&self.down, &model.account) {
            self.task
                .tell_user(format!("{} failed ({failure}), so {fallback} takes over for this turn.", model.account))?;
        }
        Ok(true)
    }
}
