//! One address at which the hub is served.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Request, State, WebSocketUpgrade},
    http::{HeaderMap, StatusCode},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{get, post},
    serve::ListenerExt,
};
use tiller_rpc::MAX_MESSAGE_BYTES;
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    PATH,
    daemon::Hub,
    door::{Door, SUBPROTOCOL},
    pages, sign_on, socket,
};

/// Most messages are small, and each connection holds this much.
const READ_BUFFER_BYTES: usize = 8 << 10;
const SIGN_IN_BYTES: usize = 8 << 10;

pub(crate) struct Listener {
    pub(crate) address: SocketAddr,
    closed: CancellationToken,
    server: AbortOnDropHandle<()>,
}

#[derive(Clone)]
pub(crate) struct Entrance {
    pub(crate) hub: Arc<Hub>,
    pub(crate) door: Arc<Door>,
    closed: CancellationToken,
}

impl Listener {
    pub(crate) async fn open(hub: Arc<Hub>, host: &str, port: u16, door: Door) -> Result<Self> {
        let listener = TcpListener::bind((host, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on {host}:{port}. Choose another --port"))?;
        let (address, closed) = (listener.local_addr()?, CancellationToken::new());
        let entrance = Entrance { hub, door: Arc::new(door), closed: closed.clone() };
        let routes = Router::new().route(PATH, get(enter));
        let sign_in = post(check_secret).layer(DefaultBodyLimit::max(SIGN_IN_BYTES));
        let routes = routes.merge(pages::routes()).merge(sign_on::routes()).route("/sign-in", sign_in);
        let routes = routes.merge(crate::schedules::webhooks(entrance.hub.scheduler.clone()));
        let routes = routes.layer(from_fn_with_state(entrance.clone(), check_address)).with_state(entrance);
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let server = tokio::spawn(async move { drop(axum::serve(listener, routes).await) });
        Ok(Self { address, closed, server: AbortOnDropHandle::new(server) })
    }

    /// Frees the port, and sends away those who came in by it.
    pub(crate) async fn close(self) {
        self.closed.cancel();
        self.server.abort();
        let _ = self.server.await;
    }
}

async fn check_address(State(entrance): State<Entrance>, request: Request, next: Next) -> Response {
    if entrance.closed.is_cancelled() || !entrance.door.is_addressed(request.headers()) {
        return (StatusCode::FORBIDDEN, "The hub does not answer to this address. Name it with --public-url.\n")
            .into_response();
    }
    next.run(request).await
}

/// A browser does not tell its page why a WebSocket was refused.
async fn check_secret(State(entrance): State<Entrance>, secret: Bytes) -> StatusCode {
    if entrance.door.is_secret(&secret) { StatusCode::NO_CONTENT } else { StatusCode::UNAUTHORIZED }
}

async fn enter(State(entrance): State<Entrance>, headers: HeaderMap, upgrade: WebSocketUpgrade) -> Response {
    let has_secret = entrance.door.admits(&headers);
    let pass = if has_secret { None } else { entrance.pass(&headers) };
    if !has_secret && pass.is_none() {
        return (StatusCode::UNAUTHORIZED, "The secret is missing or wrong, and nobody is signed on.\n")
            .into_response();
    }
    let Entrance { hub, closed, .. } = entrance;
    (upgrade.protocols([SUBPROTOCOL]).read_buffer_size(READ_BUFFER_BYTES))
        .max_message_size(MAX_MESSAGE_BYTES)
        .max_frame_size(MAX_MESSAGE_BYTES)
        .on_upgrade(move |client| hub.clients.clone().track_future(socket::serve(hub, client, pass, closed)))
}
