//! The socket on which a task's owner serves other processes.
//!
//! A connection carries one request as a line of JSON, and one answer. After `follow`, it goes on with events.

use std::{io, path::Path, sync::Arc};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tiller_platform::socket::{Accepted, Connected, Listener, connect};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use super::tasks::answer_json;
use crate::{caller::Caller, task::Task};

/// Answered with the transcript.
pub(super) const FOLLOW: &str = "follow";
/// Answered with whether the owner has let the task go.
pub(super) const RELEASE: &str = "release";

#[derive(Deserialize, Serialize)]
struct Request {
    method: String,
    params: Value,
    #[serde(default)]
    caller: Caller,
}

pub(super) struct Link<Stream = Connected>(BufReader<Stream>);

impl Link {
    /// The outer error means that the owner could not be reached; the inner one is its answer.
    pub(super) async fn call<T: DeserializeOwned>(
        task_dir: &Path,
        method: &str,
        params: Value,
    ) -> io::Result<Result<(T, Self)>> {
        Self::call_as(Caller::default(), task_dir, method, params).await
    }

    pub(super) async fn call_as<T: DeserializeOwned>(
        caller: Caller,
        task_dir: &Path,
        method: &str,
        params: Value,
    ) -> io::Result<Result<(T, Self)>> {
        let mut link = Self(BufReader::new(connect(task_dir).await?));
        link.write(&Request { method: method.into(), params, caller }).await?;
        let answer: Result<T, String> = link.read().await?;
        Ok(answer.map(|answer| (answer, link)).map_err(|message| anyhow!(message)))
    }
}

impl<Stream: AsyncRead + AsyncWrite + Unpin> Link<Stream> {
    pub(super) async fn read<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        self.0.read_line(&mut line).await?;
        Ok(serde_json::from_str(&line)?)
    }

    async fn write(&mut self, value: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(value)?;
        line.push(b'\n');
        self.0.write_all(&line).await
    }

    async fn answer(&mut self, result: Result<impl Serialize>) -> io::Result<()> {
        self.write(&result.map_err(|error| format!("{error:#}"))).await
    }
}

/// Serves `task` until it is released.
pub(super) fn serve(task: Arc<Task>) {
    let mut listener = match Listener::bind(&task.dir) {
        Ok(listener) => listener,
        Err(error) => return tracing::warn!("other processes cannot attach to task {}: {error}", task.id),
    };
    tokio::spawn(async move {
        while let Some(Ok(stream)) = task.released.run_until_cancelled(listener.accept()).await {
            tokio::spawn(serve_one(task.clone(), Link(BufReader::new(stream))));
        }
    });
}

async fn serve_one(task: Arc<Task>, mut link: Link<Accepted>) -> io::Result<()> {
    let Request { method, params, caller } = link.read().await?;
    match method.as_str() {
        _ if task.released.is_cancelled() => Ok(()),
        RELEASE => link.answer(Ok(task.release())).await,
        FOLLOW => {
            let (transcript, mut events) = task.follow().map_err(io::Error::other)?;
            link.answer(Ok(transcript)).await?;
            while let Some(event) = events.recv().await {
                link.write(&event).await?;
            }
            Ok(())
        }
        _ => match caller.check_reach(&task, &method) {
            Ok(()) => link.answer(caller.scope(answer_json(&task, &method, params)).await).await,
            refusal => link.answer(refusal).await,
        },
    }
}
