//! What all of an engine's tasks share.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Result, ensure};
use tiller_config::{Config, Managed};
use tiller_models::{Model, ModelFlags, Provider, Selector};
use tiller_protocol::{AutoApprove, Mode, Settings, TaskEvent};
use tiller_shell::Shell;
use tiller_store::{Ledger, Store};
use tokio::sync::{mpsc::UnboundedSender, watch};

use crate::{Options, checkers::Checkers, editor::Buffers, lock, mcp::Mcp, mentions::Completer};

/// What the client has since put in place of the options of the same names.
#[derive(Default)]
pub(crate) struct Switches {
    pub(crate) auto_approve: Option<AutoApprove>,
    pub(crate) model: Option<ModelFlags>,
}

pub(crate) struct World {
    pub(crate) options: Options,
    pub(crate) config: Config,
    pub(crate) store: Store,
    pub(crate) shell: Shell,
    pub(crate) buffers: Buffers,
    pub(crate) checkers: Checkers,
    pub(crate) completer: Completer,
    pub(crate) switches: Mutex<Switches>,
    pub(crate) plugins: crate::plugins::Registry,
    /// Each running turn holds a receiver.
    pub(crate) running_turns: watch::Sender<()>,
    /// To the engine's client.
    pub(crate) events: UnboundedSender<TaskEvent>,
    pub(crate) mcp: Mcp,
    ledger: Mutex<Option<Ledger>>,
    /// The last model of each account, whose connections are still open.
    models: Mutex<HashMap<String, Arc<Model>>>,
}

impl World {
    pub(crate) fn new(options: Options, events: UnboundedSender<TaskEvent>) -> Self {
        Self {
            config: Config::new(&options.data_dir)
                .attended(options.is_attended)
                .with_cline_providers(|id| Some(Provider::find(id)?.id)),
            store: Store::new(&options.data_dir),
            shell: Shell::new(options.editor.is_some()),
            buffers: Buffers::default(),
            checkers: Checkers::default(),
            completer: Completer::default(),
            switches: Mutex::default(),
            plugins: Default::default(),
            running_turns: watch::Sender::default(),
            mcp: Mcp::new(&options.data_dir),
            ledger: Mutex::default(),
            models: Mutex::default(),
            options,
            events,
        }
    }

    pub(crate) async fn model(&self, settings: &Settings, mode: Mode) -> Result<Arc<Model>> {
        self.connect(&self.model_flags(), settings, mode).await
    }

    /// The model of a provider or profile, as it is saved.
    pub(crate) async fn named_model(&self, settings: &Settings, name: &str) -> Result<Arc<Model>> {
        self.connect(&ModelFlags { provider: Some(name.into()), ..ModelFlags::default() }, settings, Mode::Act).await
    }

    async fn connect(&self, flags: &ModelFlags, settings: &Settings, mode: Mode) -> Result<Arc<Model>> {
        let choice = Selector { flags, settings, keys: &self.config.keys()? }.choose(mode).await?;
        let mut models = lock(&self.models);
        let model = match models.remove(&choice.account) {
            Some(model) if **model == choice => model,
            _ => Arc::new(Model::connect(choice)?),
        };
        models.insert(model.account.clone(), model.clone());
        Ok(model)
    }

    pub(crate) fn model_flags(&self) -> ModelFlags {
        lock(&self.switches).model.clone().unwrap_or_else(|| self.options.model.clone())
    }

    pub(crate) fn has_running_turn(&self) -> bool {
        !self.running_turns.is_closed()
    }

    /// Asks for a document's text, if the editor is one that must be asked.
    pub(crate) async fn pull_buffer(&self, path: &Path) {
        if let Some(editor) = &self.options.editor
            && let Some(text) = editor.pull(path).await
        {
            self.buffers.set(path, &text);
        }
    }

    pub(crate) fn roots(&self) -> Result<Vec<PathBuf>> {
        ensure!(!self.options.roots.is_empty(), "there is no folder to work in. Open one first");
        Ok(self.options.roots.clone())
    }

    /// Whether programs that the files in `roots` name or configure may run unasked.
    pub(crate) fn trusts(&self, roots: &[PathBuf], settings: &Settings) -> Result<bool> {
        // They run outside the sandbox, and whoever can edit the folder decides what they do.
        if self.options.is_confined {
            return Ok(false);
        }
        let is_vouched_for = |root| self.options.is_trusted && self.options.roots.contains(root);
        let decisions = roots.iter().map(|root| Ok(is_vouched_for(root) || self.is_trusted(root)?));
        Ok(self.auto_approve(settings).yolo || !decisions.collect::<Result<Vec<_>>>()?.contains(&false))
    }

    /// A worktree is trusted as far as the folder that it was made from.
    fn is_trusted(&self, root: &Path) -> Result<bool> {
        let origin = tiller_worktrees::Worktrees::of_user().ok().and_then(|worktrees| worktrees.origin(root));
        Ok(self.config.is_trusted(root)? || origin.map_or(Ok(false), |origin| self.config.is_trusted(&origin))?)
    }

    pub(crate) fn checkpoints_dir(&self) -> PathBuf {
        self.options.data_dir.join("checkpoints")
    }

    pub(crate) fn auto_approve(&self, settings: &Settings) -> AutoApprove {
        let asked = lock(&self.switches).auto_approve.or(self.options.auto_approve).unwrap_or(settings.auto_approve);
        if self.options.is_confined {
            AutoApprove { read_outside: false, ..asked.sandboxed() }
        } else if asked.yolo && !Managed::load().is_ok_and(|managed| managed.sandboxed_by().is_none()) {
            AutoApprove { read_outside: true, ..asked.sandboxed() }
        } else {
            asked
        }
    }

    pub(crate) fn with_ledger<T>(&self, work: impl FnOnce(&mut Ledger) -> tiller_store::Result<T>) -> Result<T> {
        match &mut *lock(&self.ledger) {
            Some(ledger) => Ok(work(ledger)?),
            unopened => Ok(work(unopened.insert(self.store.ledger()?))?),
        }
    }
}
