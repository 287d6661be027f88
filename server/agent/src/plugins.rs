//! Hooks and plugins in a task's life. They are read when a prompt begins a turn, and that set holds until its end.

mod catalogue;

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, AtomicU32, Ordering},
};

use anyhow::{Result, anyhow, bail};
use serde_json::json;
use tiller_models::Message;
use tiller_plugins::{Chain, Plugin, Ruling, within};
use tiller_protocol::{
    CommandReply, Completion, EndReason, Extension, ExtensionStatus, HookEvent, HookName, OfferedCommand, OfferedTool,
    PromptMessage, Reply, RunPluginCommand,
};

pub(crate) use self::catalogue::{Catalogue, Registry};
use crate::{
    lock,
    task::Task,
    tools,
    turn::{Ending, Turn, excerpt},
};

const MAX_CONTEXT_BYTES: usize = 50_000;

/// What a task keeps from turn to turn.
#[derive(Default)]
pub(crate) struct Plugins {
    current: Mutex<Arc<Lineup>>,
    /// A message has been accepted in this process.
    has_begun: AtomicBool,
    told: Mutex<Vec<String>>,
}

/// The plugins of one turn.
#[derive(Default)]
pub(crate) struct Lineup {
    pub(crate) chain: Chain,
    /// Every file that was found, running or not.
    pub(crate) items: Vec<Extension>,
    /// Why a hook has ended the turn. The call at hand is closed first.
    pub(crate) stop: Mutex<Option<String>>,
    /// Held while a call is screened, so that calls made together keep their order.
    pub(crate) screening: tokio::sync::Mutex<()>,
    step: AtomicU32,
}

/// A message as the plugins let it through.
pub(crate) enum Admitted {
    /// `addition` goes to the model with it.
    Message { addition: String },
    /// It was a plugin's command, which asks nothing of the model.
    Answered(String),
}

impl Plugins {
    pub(crate) fn lineup(&self) -> Arc<Lineup> {
        lock(&self.current).clone()
    }
}

impl Lineup {
    /// Every tool, by the name that the model knows. One whose own name is taken goes by its plugin's too.
    pub(crate) fn tools(&self) -> Vec<(String, &Arc<dyn Plugin>, &OfferedTool)> {
        let mut all: Vec<(String, _, _)> = Vec::new();
        for plugin in &self.chain.plugins {
            for tool in &plugin.offer().tools {
                let is_taken = tools::is_built_in(&tool.name) || all.iter().any(|(name, ..)| *name == tool.name);
                let name = if is_taken { format!("{}__{}", plugin.offer().name, tool.name) } else { tool.name.clone() };
                all.push((name, plugin, tool));
            }
        }
        all
    }

    /// Whether a plugin rewrites results. A hook file can only watch them.
    pub(crate) fn may_redact(&self) -> bool {
        self.chain.plugins.iter().any(|plugin| plugin.offer().hooks.contains(&HookName::PostToolUse))
    }

    pub(crate) async fn ask(&self, task: &Task, event: HookEvent) -> Result<Ruling> {
        let mut ruling = self.chain.ask(&task.id, self.step.load(Ordering::Relaxed), event).await;
        ruling.warnings.iter().try_for_each(|warning| task.tell_user(warning))?;
        ruling.context.iter_mut().for_each(|context| *context = excerpt(context, MAX_CONTEXT_BYTES));
        Ok(ruling)
    }
}

impl Task {
    /// Reads the plugins afresh, unless a turn is running.
    pub(crate) async fn line_up_plugins(&self) -> Result<()> {
        if self.is_busy() {
            return Ok(());
        }
        let mode = self.state(|state| state.mode);
        let catalogue = Catalogue::load(&self.world, &self.roots(), &self.id, mode).await?;
        let (untrusted, problems) = (catalogue.with_status(ExtensionStatus::Untrusted), catalogue.problems);
        let untrusted = (!untrusted.is_empty()).then(|| {
            format!("Not run, since this folder is not trusted: {}. `tiller trust` allows it.", untrusted.join(", "))
        });
        for notice in problems.into_iter().chain(untrusted) {
            if !lock(&self.plugins.told).contains(&notice) {
                self.tell_user(&notice)?;
                lock(&self.plugins.told).push(notice);
            }
        }
        *lock(&self.plugins.current) =
            Arc::new(Lineup { chain: catalogue.chain, items: catalogue.items, ..Lineup::default() });
        Ok(())
    }

    /// Runs the plugin's command that `text` is, if any, and then the hooks of a message. Fails if one refuses it.
    /// `instructions` are those of another command of that name, which wins.
    pub(crate) async fn admit(&self, text: &str, instructions: Option<String>) -> Result<Admitted> {
        let (lineup, mut addition) = (self.plugins.lineup(), instructions.unwrap_or_default());
        if addition.is_empty()
            && let Some(CommandReply { reply, prompt }) = self.run_plugin_command(&lineup, text).await?
        {
            let Some(prompt) = prompt.filter(|prompt| !prompt.trim().is_empty()) else {
                return Ok(Admitted::Answered(reply.unwrap_or_else(|| "Done.".into())));
            };
            reply.map(|reply| self.tell_user(reply)).transpose()?;
            addition = format!("\n\n{prompt}");
        }
        let prompt = format!("{text}{addition}");
        let opening = match self.state(|state| state.conversation.len() as u64) {
            _ if self.plugins.has_begun.load(Ordering::Relaxed) => None,
            0 => Some(HookEvent::TaskStart { prompt: prompt.clone() }),
            message_count => Some(HookEvent::TaskResume { message_count }),
        };
        for event in opening.into_iter().chain([HookEvent::UserPromptSubmit { prompt }]) {
            let ruling = lineup.ask(self, event).await?;
            if let Some(why) = ruling.refusal {
                bail!("the message was not sent. {why}");
            }
            addition.extend(ruling.context.iter().map(|context| format!("\n\n[Tiller] {context}")));
        }
        self.plugins.has_begun.store(true, Ordering::Relaxed);
        Ok(Admitted::Message { addition })
    }

    async fn run_plugin_command(&self, lineup: &Lineup, message: &str) -> Result<Option<CommandReply>> {
        let Some(line) = message.trim().strip_prefix('/') else { return Ok(None) };
        let (name, text) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let offers = |plugin: &&Arc<dyn Plugin>| plugin.offer().commands.iter().any(|command| command.name == name);
        let Some(plugin) = lineup.chain.plugins.iter().find(offers) else { return Ok(None) };
        let who = &plugin.offer().name;
        let run = RunPluginCommand {
            plugin: who.clone(),
            task_id: self.id.clone(),
            name: name.into(),
            text: text.trim().into(),
        };
        let reply = within(lineup.chain.timeout, plugin.command(run)).await;
        reply.map(Some).map_err(|cause| anyhow!("/{name} of the plugin {who} failed: {cause:#}"))
    }

    /// Tells the hooks that a person is needed, without holding that person up.
    pub(crate) fn call_attention(&self, message: &str) {
        let (lineup, id) = (self.plugins.lineup(), self.id.clone());
        if lineup.chain.hears(HookName::Notification) {
            let (step, event) =
                (lineup.step.load(Ordering::Relaxed), HookEvent::Notification { message: message.into() });
            tokio::spawn(async move {
                lineup.chain.ask(&id, step, event).await.warnings.iter().for_each(|it| tracing::warn!("{it}"))
            });
        }
    }

    pub(crate) async fn say_goodbye(&self) {
        if self.plugins.has_begun.swap(false, Ordering::Relaxed) {
            let _ = within(LAST_WORDS, self.plugins.lineup().ask(self, HookEvent::SessionShutdown)).await;
        }
    }
}

/// How long hooks may hold up a user who has asked to stop.
const LAST_WORDS: std::time::Duration = std::time::Duration::from_secs(10);

impl Turn {
    /// Describes the plugins' tools and rules, where the model does not know them yet.
    pub(crate) async fn hook_start(&self) -> Result<(), Ending> {
        let (task, lineup) = (&self.task, self.task.plugins.lineup());
        let tools = lineup.tools();
        for plugin in &lineup.chain.plugins {
            let own = tools.iter().filter(|(_, owner, _)| Arc::ptr_eq(owner, plugin));
            let own: Vec<_> = own
                .map(|(name, _, tool)| format!("- {name}: {} {}", tool.description.trim(), tool.input_schema))
                .collect();
            for (what, lines) in [("tools, for use_tool", &own), ("rules", &plugin.offer().rules)] {
                if !lines.is_empty() {
                    let subject = format!("The plugin {} has these {what}", plugin.offer().name);
                    task.keep_model_told(subject.clone(), format!("{subject}:\n{}", lines.join("\n")))?;
                }
            }
        }
        self.hook(HookName::TurnStart, || HookEvent::TurnStart).await
    }

    pub(crate) async fn hook_request(&self) -> Result<(), Ending> {
        self.task.plugins.lineup().step.fetch_add(1, Ordering::Relaxed);
        let event = || {
            self.task.state(|state| HookEvent::PreModel {
                instructions: state.instructions.clone(),
                messages: state.conversation.iter().cloned().chain(state.next_message()).map(to_wire).collect(),
            })
        };
        self.hook(HookName::PreModel, event).await
    }

    pub(crate) async fn hook_reply(&self, reply: &Reply) -> Result<(), Ending> {
        let event = || HookEvent::PostModel { reply: reply.clone(), usage: self.task.state(|state| state.total) };
        self.hook(HookName::PostModel, event).await
    }

    pub(crate) async fn hook_compaction(&self) -> Result<(), Ending> {
        let event = || HookEvent::PreCompact {
            message_count: self.task.state(|state| state.conversation.len() as u64),
            strategy: json!(self.task.world.options.compaction).as_str().unwrap_or_default().into(),
        };
        self.hook(HookName::PreCompact, event).await
    }

    pub(crate) async fn hook_end(&self, Ending { reason, message }: &Ending) {
        let (task, lineup) = (&self.task, self.task.plugins.lineup());
        let answer = || match task.state(|state| state.conversation.last().cloned()) {
            Some(Message::Assistant(reply)) => reply.text,
            _ => String::new(),
        };
        let event = match reason {
            EndReason::Completed => HookEvent::TaskComplete { text: answer() },
            EndReason::Cancelled => HookEvent::TaskCancel,
            _ => HookEvent::TaskError { message: message.clone().unwrap_or_default() },
        };
        if self.cancel.is_cancelled() {
            let _ = within(LAST_WORDS, lineup.ask(task, event)).await;
        } else {
            let _ = self.unless_cancelled(lineup.ask(task, event)).await;
        }
    }

    /// Ends the turn if a hook says so, now or at an earlier call.
    async fn hook(&self, name: HookName, event: impl FnOnce() -> HookEvent) -> Result<(), Ending> {
        let lineup = self.task.plugins.lineup();
        let mut stop = lock(&lineup.stop).clone();
        if stop.is_none() && lineup.chain.hears(name) {
            let ruling = self.unless_cancelled(lineup.ask(&self.task, event())).await??;
            ruling.context.into_iter().try_for_each(|context| self.task.tell_model(context))?;
            stop = ruling.refusal;
        }
        stop.map_or(Ok(()), |why| Err(Ending::new(EndReason::Error, format!("The turn was stopped. {why}"))))
    }
}

/// The commands whose names start with `typed`.
pub(crate) fn commands(chain: &Chain, typed: &str) -> Vec<Completion> {
    let commands = chain.plugins.iter().flat_map(|plugin| &plugin.offer().commands);
    let complete = |OfferedCommand { name, description }: &OfferedCommand| Completion {
        label: format!("/{name}"),
        detail: description.clone().unwrap_or_default(),
        insert: format!("/{name} "),
    };
    commands.filter(|command| command.name.starts_with(typed)).map(complete).collect()
}

fn to_wire(message: Message) -> PromptMessage {
    match message {
        Message::User { results, text, .. } => {
            PromptMessage::User { results: results.into_iter().map(|result| result.output).collect(), text }
        }
        Message::Assistant(Reply { text, calls, .. }) => PromptMessage::Assistant { text, calls },
    }
}
