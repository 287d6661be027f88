//! One client's WebSocket. Each text message is one JSON-RPC message.

use std::{future::ready, sync::Arc, time::Duration};

use axum::extract::ws::{Message, WebSocket};
use futures_util::{SinkExt, StreamExt};
use serde_json::Value;
use tiller_agent::Options;
use tiller_protocol::Role;
use tokio::{sync::mpsc, time::timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    access::{self, Ruling},
    daemon::Hub,
    methods::Local,
    sessions::Pass,
};

/// A client that reads nothing for this long is dropped. It catches up from the log when it comes back.
const STALL: Duration = Duration::from_secs(20);
/// So is one that falls this many messages behind.
const BACKLOG: usize = 100_000;
/// Proxies close a connection that is silent for a minute.
const PING_INTERVAL: Duration = Duration::from_secs(25);

/// With no `pass`, the client has shown the hub's secret.
pub(crate) async fn serve(hub: Arc<Hub>, client: WebSocket, pass: Option<Pass>, closed: CancellationToken) {
    let (mut sink, stream) = client.split();
    let (outgoing, mut queue) = mpsc::unbounded_channel::<Value>();
    let gone = closed.child_token();
    let _writer = tokio::spawn({
        let gone = gone.clone().drop_guard();
        let outsider = pass.as_ref().filter(|pass| pass.grant.role < Role::Admin).map(|pass| pass.person.clone());
        async move {
            let _gone = gone;
            loop {
                let message = match timeout(PING_INTERVAL, queue.recv()).await {
                    Ok(Some(mut message)) if !message.is_null() && queue.len() < BACKLOG => {
                        if let Some((result, person)) = message.get_mut("result").zip(outsider.as_deref()) {
                            access::redact(result, person);
                        }
                        Message::text(message.to_string())
                    }
                    Ok(_) => break,
                    Err(_) => Message::Ping(Default::default()),
                };
                let is_last = queue.is_empty();
                let sending = async { if is_last { sink.send(message).await } else { sink.feed(message).await } };
                timeout(STALL, sending).await.ok()?.ok()?;
            }
            drop(queue);
            timeout(STALL, sink.close()).await.ok()
        }
    });
    // An engine keeps the rights that it was made with, so its client has to come in again when those change.
    let _watch = pass.clone().map(|pass| {
        let (hub, outgoing) = (hub.clone(), outgoing.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            hub.sessions.until_outdated(&pass).await;
            let _ = outgoing.send(Value::Null);
        }))
    });
    let incoming = stream.take_until(gone.cancelled_owned()).take_while(|message| ready(message.is_ok()));
    let incoming = incoming.filter_map(|message| admit(&hub, pass.as_ref(), message.ok(), &outgoing)).boxed();
    let mut options = Options { is_attended: true, ..hub.runner.base.clone() };
    if let Some(Pass { person, grant, .. }) = &pass {
        options = tiller_automation::granted(options, person, grant);
    }
    let stop = hub.runner.stopping.clone().cancelled_owned();
    tiller_rpc::serve_messages(options, Arc::new(Local(hub.clone())), incoming, outgoing.clone(), stop).await;
    tiller_platform::return_memory_soon();
}

/// The body of `message`, if it may go on to the service.
async fn admit(
    hub: &Hub,
    pass: Option<&Pass>,
    message: Option<Message>,
    outgoing: &mpsc::UnboundedSender<Value>,
) -> Option<Vec<u8>> {
    let body = message.filter(|message| matches!(message, Message::Text(_) | Message::Binary(_)))?.into_data();
    let answer = if pass.is_some_and(|pass| !hub.sessions.is_current(pass)) {
        Value::Null
    } else {
        match access::rule(hub, pass, body.into()).await {
            Ruling::Pass(body) => return Some(body),
            Ruling::Refuse(answer) => answer?,
        }
    };
    let _ = outgoing.send(answer);
    None
}
