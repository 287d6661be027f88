//! The connectors' methods.

use anyhow::Result;
use tiller_agent::Serves;
use tiller_protocol::*;

use crate::methods::Local;

macro_rules! ask_connectors {
    ($($method:ident),*) => {$(
        impl Serves<$method> for Local {
            async fn call(&self, params: $method) -> Result<<$method as Method>::Result> {
                self.0.connectors.call(params).await
            }
        }
    )*};
}

ask_connectors!(ListChatPlatforms, StartConnector, ListConnectors, StopConnectors, RestartConnectors);
