//! `mcp/*`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tiller_mcp::{Server, SignIn, Status};
use tiller_protocol::*;
use tiller_signin::{Redirect, parameter};

use super::{Engine, Serves};
use crate::mcp::{Declared, Roster, entry_to_install, named};

const SIGN_IN_PATIENCE: Duration = Duration::from_secs(10 * 60);

impl Engine {
    fn roster(&self) -> Result<Roster> {
        self.world.mcp_roster(&self.world.options.roots)
    }

    fn declared(&self, name: &str) -> Result<Declared> {
        let (declared, problems) = self.world.declared_mcp_servers(&self.world.options.roots)?;
        named(&declared, name).cloned().map_err(|error| problems.into_iter().fold(error, anyhow::Error::context))
    }

    fn describe_mcp(&self, declared: &Declared, server: Option<&Server>) -> Result<McpServer> {
        let Declared { entry, origin, file, is_trusted, is_blocked } = declared;
        let obstacle = declared.obstacle().map(Into::into);
        let (status, problem) = match server.map(Server::status) {
            None if entry.switches.disabled => (McpStatus::Disabled, None),
            None if *is_blocked => (McpStatus::Blocked, obstacle),
            None if !is_trusted => (McpStatus::Untrusted, obstacle),
            None => (McpStatus::Failed, obstacle),
            Some(Status::Starting) => (McpStatus::Starting, None),
            Some(Status::Ready) => (McpStatus::Ready, None),
            Some(Status::NeedsSignIn) => (McpStatus::NeedsSignIn, None),
            Some(Status::SigningIn) => (McpStatus::SigningIn, None),
            Some(Status::Failed(cause)) => (McpStatus::Failed, Some(cause)),
        };
        let offer = server.and_then(Server::offer).unwrap_or_default();
        let tools = offer.tools.iter().map(|tool| McpTool {
            name: tool.name.clone(),
            description: tool.description.clone(),
            enabled: entry.switches.allows(&tool.name),
            auto_approve: entry.switches.approves(&tool.name),
            is_read_only: tool.is_read_only,
        });
        let remote = server.and_then(|server| server.spec.sign_in_target());
        let tokens = remote.map(|remote| self.world.mcp.files.tokens(remote.url.as_str())).transpose()?;
        Ok(McpServer {
            name: entry.name.clone(),
            origin: *origin,
            file: file.clone(),
            target: entry.target.clone(),
            is_signed_in: tokens.map(|tokens| !tokens.is_null()),
            tools: tools.collect(),
            prompts: offer.prompts.iter().map(|prompt| prompt.command(&entry.name)).collect(),
            status,
            problem,
        })
    }
}

impl Serves<ListMcpServers> for Engine {
    async fn call(&self, ListMcpServers { name, wait }: ListMcpServers) -> Result<McpSetup> {
        let Roster { declared, problems, servers } = self.roster()?;
        let listed = match name {
            Some(name) => std::slice::from_ref(named(&declared, &name)?),
            None => &declared,
        };
        let mut described = Vec::new();
        for declared in listed {
            let server = servers.get(&declared.entry.name);
            if let Some(server) = server.as_ref().filter(|_| wait == Some(true)) {
                server.settled().await;
            }
            described.push(self.describe_mcp(declared, server.as_deref())?);
        }
        Ok(McpSetup { servers: described, problems, file: self.world.mcp.files.own() })
    }
}

impl Serves<InstallMcpServer> for Engine {
    async fn call(&self, server: InstallMcpServer) -> Result<McpServer> {
        self.world.mcp.install(&server.name, entry_to_install(&server)?)?;
        self.world.refresh_mcp()?;
        let declared = self.declared(&server.name)?;
        let described = self.describe_mcp(&declared, None)?;
        Ok(McpServer {
            status: if declared.obstacle().is_none() { McpStatus::Starting } else { described.status },
            ..described
        })
    }
}

impl Serves<RemoveMcpServer> for Engine {
    async fn call(&self, RemoveMcpServer { name }: RemoveMcpServer) -> Result<String> {
        let (declared, files) = (self.declared(&name)?, &self.world.mcp.files);
        if declared.origin != McpOrigin::Tiller {
            let source = declared.file.map_or("the editor".into(), |file| file.display().to_string());
            self.call(SwitchMcpServer { name: name.clone(), enabled: Some(false), ..Default::default() }).await?;
            return Ok(format!("Switched {name} off. It comes from {source}, which Tiller does not change."));
        }
        files.change_own(&name, |_| Value::Null)?;
        if let Some(remote) = declared.entry.spec.as_ref().ok().and_then(|spec| spec.sign_in_target()) {
            files.save_tokens(remote.url.as_str(), Value::Null)?;
        }
        self.world.refresh_mcp()?;
        let other = self.declared(&name).ok().and_then(|other| other.file);
        let other = other.map(|file| format!(" The one in {} takes its place.", file.display()));
        Ok(format!("Removed {name}.{}", other.unwrap_or_default()))
    }
}

impl Serves<SwitchMcpServer> for Engine {
    async fn call(&self, SwitchMcpServer { name, tool, enabled, auto_approve }: SwitchMcpServer) -> Result<()> {
        ensure!(tool.is_some() || auto_approve.is_none(), "approval is waived for one tool at a time. Name the tool");
        let (declared, files) = (self.declared(&name)?, &self.world.mcp.files);
        let listing = |tools: &[String], is_listed: bool| {
            let others = tools.iter().filter(|other| Some(*other) != tool.as_ref());
            json!(others.chain(tool.as_ref().filter(|_| is_listed)).collect::<Vec<_>>())
        };
        let switches = &declared.entry.switches;
        let switched = enabled.map(|enabled| match tool {
            Some(_) => ("disabledTools", listing(&switches.disabled_tools, !enabled)),
            None => ("disabled", json!(!enabled)),
        });
        let changes =
            switched.into_iter().chain(auto_approve.map(|on| ("autoApprove", listing(&switches.auto_approve, on))));
        if declared.origin == McpOrigin::Tiller {
            files.change_own(&name, |mut entry| {
                if let Some(fields) = entry.as_object_mut() {
                    fields.extend(changes.map(|(field, value)| (field.into(), value)));
                }
                entry
            })?;
        } else {
            files.set_switches(declared.switch_key(), &name, changes.collect())?;
        }
        self.world.refresh_mcp()
    }
}

impl Serves<RestartMcpServer> for Engine {
    async fn call(&self, RestartMcpServer { name }: RestartMcpServer) -> Result<()> {
        self.roster()?.server(&name).map(|(_, server)| server.restart())
    }
}

impl Serves<ReadMcpLog> for Engine {
    async fn call(&self, ReadMcpLog { name }: ReadMcpLog) -> Result<String> {
        Ok(self.roster()?.server(&name)?.1.log())
    }
}

impl Serves<SignInToMcpServer> for Engine {
    async fn call(&self, SignInToMcpServer { name }: SignInToMcpServer) -> Result<String> {
        let server = self.roster()?.server(&name)?.1;
        let remote = server.spec.sign_in_target().with_context(|| no_sign_in(&name))?;
        // Its refusal says where to sign in, and for what.
        server.leave_sign_in().await;
        let port = remote.oauth.callback_port.unwrap_or(0);
        let redirect =
            Redirect::listen(port, "/callback").await.with_context(|| format!("cannot listen on port {port}"))?;
        let sign_in = SignIn::begin(&server, remote, redirect.url().as_str()).await;
        let sign_in = sign_in.map_err(|cause| anyhow::anyhow!("cannot sign in to {name}: {cause}"))?;
        let url = sign_in.url().to_owned();
        let state = parameter(&url.parse()?, "state");
        sign_in.finish(async move {
            let back = tokio::time::timeout(SIGN_IN_PATIENCE, redirect.wait(state.as_deref())).await;
            let back = back.map_err(|_| "the browser did not come back")?.map_err(|error| error.to_string())?;
            parameter(&back, "error_description").or(parameter(&back, "error")).map_or(Ok(back.into()), Err)
        });
        Ok(url)
    }
}

impl Serves<SignOutOfMcpServer> for Engine {
    async fn call(&self, SignOutOfMcpServer { name }: SignOutOfMcpServer) -> Result<()> {
        let spec = self.declared(&name)?.entry.spec.map_err(anyhow::Error::msg)?;
        let remote = spec.sign_in_target().with_context(|| no_sign_in(&name))?;
        self.world.mcp.files.save_tokens(remote.url.as_str(), Value::Null)?;
        self.roster()?.servers.get(&name).inspect(|server| server.restart());
        Ok(())
    }
}

fn no_sign_in(name: &str) -> String {
    format!("{name} takes no sign-in: it is local, or its entry holds a key or a grant")
}
