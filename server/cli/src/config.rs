//! `tiller config`.

use anyhow::{Result, bail};
use clap::Subcommand;
use serde_json::json;
use tiller_agent::{Engine, Serves};
use tiller_protocol::*;

use crate::terminal::{print_json, print_table, print_text};

#[derive(clap::Args)]
pub(crate) struct Config {
    #[command(subcommand)]
    part: Option<Part>,
}

#[derive(Subcommand)]
enum Part {
    /// List the rules
    Rules,
    /// List the skills
    Skills,
    /// List the workflows
    Workflows,
    /// List the agent definitions
    Agents,
    /// List the hooks
    Hooks,
    /// List the plugins
    Plugins,
    /// List the MCP servers
    Mcp,
    /// List the built-in tools
    Tools,
    /// Switch one on, by its name or path
    Enable { name: String },
    /// Switch one off, by its name or path. Its file is left as it is
    Disable { name: String },
}

impl Config {
    pub(crate) async fn run(&self, engine: &Engine, as_json: bool) -> Result<()> {
        let kind = match &self.part {
            None => None,
            Some(Part::Rules) => Some(ExtensionKind::Rule),
            Some(Part::Skills) => Some(ExtensionKind::Skill),
            Some(Part::Workflows) => Some(ExtensionKind::Workflow),
            Some(Part::Agents) => Some(ExtensionKind::Agent),
            Some(Part::Hooks) => Some(ExtensionKind::Hook),
            Some(Part::Plugins) => Some(ExtensionKind::Plugin),
            Some(Part::Mcp) => return crate::mcp::list(engine, None, as_json).await,
            Some(Part::Tools) => return tools(engine, as_json).await,
            Some(Part::Enable { name }) => return switch(engine, name, true, as_json).await,
            Some(Part::Disable { name }) => return switch(engine, name, false, as_json).await,
        };
        let items = engine.call(ListExtensions { kind, task_id: None }).await?;
        if as_json {
            return print_json(&json!(items));
        }
        print(&items)?;
        match kind {
            None => print_text(&crate::policy::locks(&engine.call(DescribePolicy {}).await?.managed)),
            Some(_) => Ok(()),
        }
    }
}

fn print(items: &[Extension]) -> Result<()> {
    if items.is_empty() {
        return print_text("None are set up. A project's go in .clinerules/ or .cline/, and your own in ~/.cline/.\n");
    }
    let row = |Extension { kind, name, status, label, reason, .. }: &Extension| {
        let [kind, status] = [format!("{kind:?}"), format!("{status:?}")].map(|word| word.to_lowercase());
        vec![kind, name.clone(), status, label.clone(), reason.clone()]
    };
    print_table(&items.iter().map(row).collect::<Vec<_>>())
}

async fn switch(engine: &Engine, name: &str, enabled: bool, as_json: bool) -> Result<()> {
    let mut items = engine.call(ListExtensions::default()).await?;
    let path = name.trim_start_matches("./");
    let is_named = |item: &Extension| {
        [&item.id, &item.label].contains(&&path.to_owned())
            || item.name.eq_ignore_ascii_case(name)
            || item.path.file_name().is_some_and(|file| file == name)
    };
    // AGENTS.md is a path, and also the file name of every nested one.
    let is_a_path = items.iter().any(|item| item.label == path);
    items.retain(|item| if is_a_path { item.label == path } else { is_named(item) });
    let id = match &items[..] {
        [item] => item.id.clone(),
        [] => bail!("nothing is called {name:?}. `tiller config` lists what there is"),
        several => {
            let ids: Vec<_> = several.iter().map(|item| item.id.as_str()).collect();
            bail!("{name:?} could mean several. Name one of:\n  {}", ids.join("\n  "))
        }
    };
    engine.call(SwitchExtension { id: id.clone(), enabled }).await?;
    let mut items = engine.call(ListExtensions { kind: Some(items[0].kind), task_id: None }).await?;
    items.retain(|item| item.id == id);
    if as_json { print_json(&json!(items.first())) } else { print(&items) }
}

async fn tools(engine: &Engine, as_json: bool) -> Result<()> {
    let tools = engine.call(ListBuiltInTools {}).await?;
    let row = |BuiltInTool { name, description }: &BuiltInTool| {
        vec![name.clone(), description.split_inclusive(". ").flat_map(str::lines).next().unwrap_or_default().into()]
    };
    if as_json { print_json(&json!(tools)) } else { print_table(&tools.iter().map(row).collect::<Vec<_>>()) }
}
